//! Puts a body together from instructions that arrive in layout order and may use values defined later.

use rustc_hash::FxHashMap;

use crate::{
    Block, Body, Constant, ConstantKind, Details, DetailsId, Inst, InstData, SymbolId, Type, Value, ValueKind,
};

/// Builds one body after another, and keeps its buffers between them.
pub(crate) struct Assembler {
    pub(crate) body: Body,
    /// The operands of the next instruction.
    pub(crate) operands: Vec<Value>,
    /// The block being filled, which starts at `first_inst`.
    block: Block,
    first_inst: u32,
    has_placeholders: bool,
    scalars: FxHashMap<(Type, u64), Value>,
    symbols: FxHashMap<(Type, SymbolId), Value>,
    others: FxHashMap<Constant, Value>,
}

/// Clearing a table costs its capacity, so a huge function must not leave a huge table behind.
const KEPT_CAPACITY: usize = 400;

impl Default for Assembler {
    fn default() -> Self {
        Self {
            body: Body::new([]),
            operands: Vec::new(),
            block: Block::ENTRY,
            first_inst: 0,
            has_placeholders: false,
            scalars: FxHashMap::default(),
            symbols: FxHashMap::default(),
            others: FxHashMap::default(),
        }
    }
}

impl Assembler {
    /// Starts a body that has about this many instructions. The one before must have been finished.
    pub(crate) fn begin(&mut self, params: &[Type], insts: usize) {
        self.body.set_params(params);
        self.body.reserve(insts, 2 * insts, insts / 8);
        (self.block, self.first_inst, self.has_placeholders) = (Block::ENTRY, 0, false);
        self.operands.clear();
        Self::reset(&mut self.scalars);
        Self::reset(&mut self.symbols);
        Self::reset(&mut self.others);
        let expected = (insts / 12).min(KEPT_CAPACITY / 4);
        self.scalars.reserve(expected);
        self.symbols.reserve(expected);
    }

    /// Empties a table that serves one body after another.
    pub(crate) fn reset<K: Eq + std::hash::Hash, V>(table: &mut FxHashMap<K, V>) {
        table.clear();
        table.shrink_to(KEPT_CAPACITY);
    }

    /// A constant as an operand. Asking twice gives the same operand.
    #[inline]
    pub(crate) fn constant(&mut self, constant: Constant) -> Value {
        let body = &mut self.body;
        *match constant.kind {
            ConstantKind::Bits(bits) => {
                self.scalars.entry((constant.ty, bits)).or_insert_with(|| body.push_constant(constant))
            }
            ConstantKind::Symbol(symbol) => {
                self.symbols.entry((constant.ty, symbol)).or_insert_with(|| body.push_constant(constant))
            }
            _ => {
                // Hashing and comparing go all the way down.
                let is_deep =
                    constant.parts().iter().flat_map(Constant::parts).any(|part| !part.parts().is_empty());
                let find =
                    || *self.others.entry(constant).or_insert_with_key(|new| body.push_constant(new.clone()));
                return if is_deep { crate::stack::with_room(find) } else { find() };
            }
        }
    }

    /// Makes a constant the next operand.
    #[inline]
    pub(crate) fn push_constant(&mut self, constant: Constant) {
        let operand = self.constant(constant);
        self.operands.push(operand);
    }

    /// Stands for a value until [`Self::finish`] asks what `key`, a number below 2^29, turned out to be.
    #[inline]
    pub(crate) fn placeholder(&mut self, key: usize) -> Value {
        self.has_placeholders = true;
        Value::param((self.body.params().len() + key) as u32)
    }

    /// The details behind a handle.
    pub(crate) fn details(&self, id: DetailsId) -> &Details {
        &self.body.all_details()[id.as_u32() as usize]
    }

    /// Details like those given, with one of the rare parts changed.
    pub(crate) fn amend(&mut self, id: DetailsId, change: impl FnOnce(&mut Details)) -> DetailsId {
        let mut details = self.details(id).clone();
        change(&mut details);
        self.body.add_details(details)
    }

    /// Appends an instruction with the pending operands.
    #[inline(always)]
    pub(crate) fn emit(&mut self, data: InstData) -> Inst {
        let inst = self.body.create(data, &self.operands);
        self.operands.clear();
        inst
    }

    /// Ends the current block. Its list of instructions is allocated once, at its exact size.
    pub(crate) fn close_block(&mut self) {
        let end = self.body.inst_bound() as u32;
        *self.body.insts_mut(self.block) = (self.first_inst..end).map(Inst::from_u32).collect();
        self.first_inst = end;
    }

    /// Starts the next block.
    pub(crate) fn open_block(&mut self) -> Block {
        self.block = self.body.add_block();
        self.block
    }

    /// The body, with each placeholder replaced.
    pub(crate) fn finish(&mut self, resolve: impl Fn(usize) -> Value) -> Body {
        let params = self.body.params().len() as u32;
        if self.has_placeholders {
            self.body.map_operands(|operand| match operand.kind() {
                ValueKind::Param(index) if index >= params => resolve((index - params) as usize),
                _ => operand,
            });
        }
        self.body.move_out()
    }
}
