//! What stands behind a `jh_module`: its IR, the bodies that are being built, and the things that C has handles to.

use std::ffi::CString;
use std::ptr::NonNull;

use jit_host::ir::{Block, Body, Constant, Inst, Module, Name, SymbolId, Type, Types, Value};
use jit_host::{Hot, WorkingModule};
use rustc_hash::FxHashMap;

use crate::items::{Item, Items};
use crate::table::{Key, Table};
use crate::{Result, jh_error, jh_module};

pub(crate) static MODULES: Table<Box<Workshop>> = Table::new("module");

pub(crate) struct Workshop {
    pub(crate) content: Content,
    /// The serial number of the host that it is for.
    pub(crate) host: u32,
    key: Key,
    items: Items,
    /// A draft is missing while it is being changed, and once its function has got another body.
    drafts: Vec<Option<Box<Draft>>>,
    /// The id of the first of those.
    first_draft: usize,
    draft_ids: FxHashMap<SymbolId, DraftId>,
    /// The intrinsics that C has declared. They are opcodes, and so the module does not have them.
    pub(crate) intrinsics: FxHashMap<Name, Item>,
    /// The names that C has been given.
    pub(crate) strings: FxHashMap<Name, CString>,
    /// The first misuse, which keeps it from being loaded or published.
    pub(crate) failure: Option<Box<jh_error>>,
}

#[allow(clippy::large_enum_variant, reason = "the workshop is boxed")]
pub(crate) enum Content {
    Plain(Module),
    Working(WorkingModule),
    Lent(Loan),
}

/// A working module that a callback has been given, with the code that is hot if it is an optimizer.
pub(crate) struct Loan(NonNull<WorkingModule>, Option<NonNull<Hot>>);

// SAFETY: it stands for a `&mut WorkingModule` and a `&Hot`, which may both be sent.
unsafe impl Send for Loan
where
    WorkingModule: Send,
    Hot: Sync,
{
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct DraftId(usize);

/// A body that C may change. Its function gets a copy whenever the module is used as a whole.
pub(crate) struct Draft {
    /// A body that the passes offer to a rewrite has none.
    pub(crate) function: Option<SymbolId>,
    pub(crate) ty: Type,
    pub(crate) types: Types,
    pub(crate) body: Body,
    /// Whether C has been given the entry block. Until then, the function is only declared.
    pub(crate) has_blocks: bool,
    pub(crate) is_changed: bool,
    /// Where an instruction was last found. The next one that is asked for is most often near.
    cursor: (Block, usize),
}

impl Workshop {
    pub(crate) fn open(content: Content, host: u32) -> Result<*mut jh_module> {
        let (items, drafts, draft_ids, intrinsics, strings, failure) = Default::default();
        let make = |key| Self {
            content,
            host,
            key,
            items,
            drafts,
            first_draft: 0,
            draft_ids,
            intrinsics,
            strings,
            failure,
        };
        Ok(MODULES.insert(|key| Box::new(make(key)))?.handle(0))
    }

    /// Gives C a handle to a working module for the length of a callback.
    pub(crate) fn lend<R>(
        (working, hot): (&mut WorkingModule, Option<&Hot>),
        host: u32,
        callback: impl FnOnce(*mut jh_module) -> Result<R>,
    ) -> Result<R> {
        let handle = Self::open(Content::Lent(Loan(working.into(), hot.map(NonNull::from))), host)?;
        let (outcome, key) = (crate::contained(|| callback(handle)), Key::of(handle).0);
        // A thread that the callback has left running may still have it.
        while MODULES.remove(key).is_none() && MODULES.has(key) {
            std::thread::yield_now();
        }
        outcome
    }

    pub(crate) fn key_of(handle: *const jh_module) -> Result<Key> {
        match Key::of(handle) {
            _ if handle.is_null() => Err(jh_error::null("module")),
            (key, 0) => Ok(key),
            _ => Err(jh_error::argument("`module` is not a module")),
        }
    }

    pub(crate) fn handle(&self) -> *mut jh_module {
        self.key.handle(0)
    }

    pub(crate) fn module(&self) -> &Module {
        match &self.content {
            Content::Plain(module) => module,
            Content::Working(working) => working,
            // SAFETY: `lend` keeps its borrow until this workshop has left the table.
            Content::Lent(loan) => unsafe { loan.0.as_ref() },
        }
    }

    pub(crate) fn module_mut(&mut self) -> &mut Module {
        self.content.module_mut()
    }

    pub(crate) fn working(&mut self) -> Result<&mut WorkingModule> {
        Ok(self.content.working()?.0)
    }

    /// Gives each function what has been built for it. Fails if anything has gone wrong on the way.
    pub(crate) fn settle(&mut self) -> Result {
        for draft in self.drafts.iter_mut().flatten().filter(|draft| draft.is_changed && draft.has_blocks) {
            let Some(function) = draft.function else { continue };
            let finished = std::mem::replace(&mut draft.body, Body::new([])).finish();
            (draft.body, draft.is_changed) = (Body::clone(&finished), false);
            self.content.module_mut().set_body(function, finished)?;
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Makes the handles into a function's body stale.
    pub(crate) fn forget_body(&mut self, function: SymbolId) {
        self.draft_ids.remove(&function).and_then(|id| self.place_of(id)?.take());
    }

    /// Makes all handles into it stale, for a module that has been emptied.
    pub(crate) fn forget_all(&mut self) {
        self.items.clear();
        self.first_draft += self.drafts.len();
        (self.drafts, self.draft_ids, self.intrinsics, self.strings, self.failure) = Default::default();
    }
}

impl Content {
    fn module_mut(&mut self) -> &mut Module {
        match self {
            Self::Plain(module) => module,
            other => other.working().expect("the others are working modules").0,
        }
    }

    pub(crate) fn working(&mut self) -> Result<(&mut WorkingModule, Option<&Hot>)> {
        match self {
            Self::Plain(_) => Err(jh_error::argument("only a working module can do that")),
            Self::Working(working) => Ok((working, None)),
            // SAFETY: `lend` keeps both borrows until this workshop has left the table.
            Self::Lent(Loan(working, hot)) => unsafe { Ok((working.as_mut(), hot.map(|hot| hot.as_ref()))) },
        }
    }
}

/// Handles.
impl Workshop {
    /// Equal items have the same handle.
    pub(crate) fn name<T>(&mut self, item: Item) -> Result<*mut T> {
        Ok(self.key.handle(self.items.find_or_add(item)?))
    }

    /// The same, but quicker, for an instruction or a block that has just been made.
    pub(crate) fn name_new<T>(&mut self, draft: DraftId, value: Value) -> Result<*mut T> {
        Ok(self.key.handle(self.items.add(Item::Local(draft, value))?))
    }

    pub(crate) fn name_symbol<T>(&mut self, symbol: SymbolId) -> Result<*mut T> {
        self.name(Item::Constant(self.module().address_of(symbol)))
    }

    pub(crate) fn item<T>(&self, handle: *const T) -> Result<&Item> {
        let (key, part) = Key::of(handle);
        match self.items.get(part) {
            _ if handle.is_null() => Err(jh_error::null_among("a value or a block")),
            _ if key != self.key => Err(jh_error::argument("a value or a block is of another module")),
            Some(item) => Ok(item),
            None => Err(jh_error::argument("a value or a block is from before its module was emptied")),
        }
    }

    pub(crate) fn constant<T>(&self, handle: *const T) -> Result<&Constant> {
        match self.item(handle)? {
            Item::Constant(constant) => Ok(constant),
            _ => Err(jh_error::argument("the value is not a constant")),
        }
    }

    pub(crate) fn symbol<T>(&self, handle: *const T) -> Result<SymbolId> {
        let symbol =
            if let Item::Constant(constant) = self.item(handle)? { constant.as_symbol() } else { None };
        symbol.ok_or_else(|| jh_error::argument("the value is not a function or a global of the module"))
    }

    pub(crate) fn block<T>(&self, handle: *const T) -> Result<(DraftId, Block)> {
        match *self.item(handle)? {
            Item::Local(draft, value) if let Some(block) = value.as_block() => Ok((draft, block)),
            _ => Err(jh_error::argument("the handle is not a block")),
        }
    }

    pub(crate) fn inst<T>(&self, handle: *const T) -> Result<(DraftId, Inst)> {
        match *self.item(handle)? {
            Item::Local(draft, value) if let Some(inst) = value.as_inst() => Ok((draft, inst)),
            _ => Err(jh_error::argument("the value is not an instruction")),
        }
    }

    /// What a handle is as an operand in this body.
    pub(crate) fn operand<T>(&self, (id, body): (DraftId, &mut Body), handle: *const T) -> Result<Value> {
        match self.item(handle)? {
            Item::Constant(constant) => Ok(body.constant(constant.clone())),
            &Item::Local(draft, value) if draft == id => Ok(value),
            Item::Local(..) => Err(jh_error::argument("a value or a block is of another function's body")),
            Item::Intrinsic(..) => Err(jh_error::argument("an intrinsic can only be called")),
        }
    }
}

/// Drafts.
impl Workshop {
    /// A function's draft, which starts as the body that it has.
    pub(crate) fn draft_of(&mut self, function: SymbolId) -> Result<DraftId> {
        if let Some(&id) = self.draft_ids.get(&function) {
            return Ok(id);
        }
        let (module, symbol) = (self.module(), &self.module()[function]);
        let (ty, has_blocks) = (symbol.value_type(), symbol.is_defined());
        let Some(signature) = symbol.as_function().and_then(|_| module.types().signature(ty)) else {
            return Err(jh_error::argument(format!("@{} is not a function", symbol.name)));
        };
        let body = if has_blocks {
            Body::clone(module.body(function)?)
        } else {
            Body::for_building(&signature.params)
        };
        let id = self.add_draft(Some(function), ty, body, has_blocks);
        self.draft_ids.insert(function, id);
        Ok(id)
    }

    pub(crate) fn add_draft(
        &mut self,
        function: Option<SymbolId>,
        ty: Type,
        body: Body,
        has_blocks: bool,
    ) -> DraftId {
        let (types, cursor) = (self.module().types().clone(), (Block::ENTRY, 0));
        self.drafts.push(Some(Box::new(Draft {
            function,
            ty,
            types,
            body,
            has_blocks,
            is_changed: false,
            cursor,
        })));
        DraftId(self.first_draft + self.drafts.len() - 1)
    }

    fn place_of(&mut self, id: DraftId) -> Option<&mut Option<Box<Draft>>> {
        self.drafts.get_mut(id.0.checked_sub(self.first_draft)?)
    }

    pub(crate) fn draft(&mut self, id: DraftId) -> Result<&mut Draft> {
        self.place_of(id).and_then(Option::as_deref_mut).ok_or_else(replaced)
    }

    /// Changes a draft, with the rest of the workshop at hand.
    pub(crate) fn change<R>(
        &mut self,
        id: DraftId,
        change: impl FnOnce(&mut Self, &mut Draft) -> Result<R>,
    ) -> Result<R> {
        let mut draft = self.place_of(id).and_then(Option::take).ok_or_else(replaced)?;
        draft.is_changed = true;
        let outcome = change(self, &mut draft);
        self.drafts[id.0 - self.first_draft] = Some(draft);
        outcome
    }
}

fn replaced() -> Box<jh_error> {
    jh_error::argument("the body that this belongs to has been replaced")
}

impl Draft {
    /// What one of its operands is to C.
    pub(crate) fn item(&self, id: DraftId, value: Value) -> Item {
        self.body
            .as_constant(value)
            .map_or(Item::Local(id, value), |constant| Item::Constant(constant.clone()))
    }

    /// An instruction's block, and its position there.
    pub(crate) fn locate(&mut self, inst: Inst) -> Result<(Block, usize)> {
        let (body, (last_block, last)) = (&self.body, self.cursor);
        let near =
            (last.saturating_sub(1)..last + 3).find(|&at| body.insts(last_block).get(at) == Some(&inst));
        let mut blocks = body.blocks().skip(last_block.as_u32() as usize).chain(body.blocks());
        let anywhere =
            || blocks.find_map(|block| Some((block, body.insts(block).iter().position(|&it| it == inst)?)));
        let found = near.map(|at| (last_block, at)).or_else(anywhere);
        self.cursor = found.ok_or_else(|| jh_error::argument("the instruction has been erased"))?;
        Ok(self.cursor)
    }
}
