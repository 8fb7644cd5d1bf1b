//! Builders, and the one way in which they add instructions.

use jit_host::ir::{Block, Builder, DetailsId, Inst, Name, Type, Value, verify};
use smallvec::SmallVec;

use super::{jh_basic_block_ref, jh_builder_ref, jh_value_ref, key_of, unattached, within};
use crate::items::Item;
use crate::table::{Key, LAST_PART, Table};
use crate::workshop::{Draft, DraftId, Workshop};
use crate::{Result, Text, array, jh_error};

static BUILDERS: Table<Option<Position>> = Table::new("builder");

#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) module: Key,
    pub(super) draft: DraftId,
    pub(super) place: Place,
    /// The source line of new instructions.
    pub(super) details: DetailsId,
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    AtEnd(Block),
    Before(Inst),
}

/// A builder at its position, for the length of one call.
pub(super) struct Site<'a> {
    pub(super) build: Builder<'a>,
    pub(super) shop: &'a mut Workshop,
    draft: DraftId,
}

impl Site<'_> {
    pub(super) fn value<H>(&mut self, handle: *mut H) -> Result<Value> {
        self.shop.operand((self.draft, self.build.body), handle)
    }

    /// # Safety
    ///
    /// The pointer must lead to this many values.
    pub(super) unsafe fn values(
        &mut self,
        first: *const jh_value_ref,
        count: u32,
    ) -> Result<SmallVec<[Value; 8]>> {
        // SAFETY: the caller promises it.
        unsafe { array(first, count as usize, "values") }?.iter().map(|&value| self.value(value)).collect()
    }

    pub(super) fn block(&mut self, handle: jh_basic_block_ref) -> Result<Block> {
        self.value(handle)?.as_block().ok_or_else(|| jh_error::argument("the handle is not a block"))
    }
}

/// Reads or changes where a builder stands.
pub(super) fn with_builder<T>(
    builder: jh_builder_ref,
    work: impl FnOnce(&mut Option<Position>) -> Result<T>,
) -> Result<T> {
    match Key::of(builder) {
        _ if builder.is_null() => Err(jh_error::null_among("the builder")),
        (key, LAST_PART) => BUILDERS.with(key, work),
        _ => Err(jh_error::argument("the handle is not a builder")),
    }
}

/// Changes the body in which a builder stands.
pub(super) fn at<T: Default>(
    builder: jh_builder_ref,
    work: impl FnOnce(&mut Workshop, &mut Draft, &mut Position) -> Result<T>,
) -> T {
    unattached(|| {
        with_builder(builder, |position| {
            let position =
                position.as_mut().ok_or_else(|| jh_error::argument("the builder has no position"))?;
            within(position.module, |shop| {
                shop.change(position.draft, |shop, draft| work(shop, draft, position))
            })
        })
    })
}

/// Adds instructions where a builder stands, checks their types, and names the value that `make` gives.
pub(super) fn build<const N: usize>(
    builder: jh_builder_ref,
    name: Text,
    operands: [jh_value_ref; N],
    make: impl FnOnce(&mut Site<'_>, [Value; N]) -> Result<Value>,
) -> jh_value_ref {
    let mut make = Some(make);
    // Only this much is repeated for each instruction.
    add(builder, &name, &mut |site| {
        let mut values = [Value::param(0); N];
        for (value, handle) in values.iter_mut().zip(operands) {
            *value = site.value(handle)?;
        }
        make.take().expect("it is called once")(site, values)
    })
}

fn add(
    builder: jh_builder_ref,
    name: &Text,
    make: &mut dyn FnMut(&mut Site<'_>) -> Result<Value>,
) -> jh_value_ref {
    at(builder, |shop, draft, position| {
        let (place, first_new) = (draft.find(position.place)?, draft.body.inst_bound());
        let value = Builder::insert_at(&draft.types, &mut draft.body, place, |build| {
            let build =
                Builder { details: position.details, ..Builder::at(build.types, build.body, place.0) };
            make(&mut Site { build, shop, draft: position.draft })
        })?;
        for inst in first_new..draft.body.inst_bound() {
            draft.check(shop, Inst::from_u32(inst as u32))?;
        }
        if value.as_inst().is_some_and(|inst| inst.as_u32() as usize >= first_new) {
            draft.give_name(value, name)?;
            shop.name_new(position.draft, value)
        } else {
            shop.name(draft.item(position.draft, value))
        }
    })
}

impl Draft {
    /// The block of a place, and the position in it.
    fn find(&mut self, place: Place) -> Result<(Block, usize)> {
        match place {
            Place::Before(inst) => self.locate(inst),
            Place::AtEnd(block) if self.body.terminator(block).is_none() => {
                Ok((block, self.body.insts(block).len()))
            }
            Place::AtEnd(_) => {
                Err(jh_error::argument("the builder's block is finished: it has its terminator"))
            }
        }
    }

    pub(super) fn check(&self, shop: &Workshop, inst: Inst) -> Result {
        const NAMELESS: &Name = &Name::new_static("a rewritten function");
        let name = self.function.map_or(NAMELESS, |function| &shop.module()[function].name);
        Ok(verify::instruction(shop.module(), name, self.ty, &self.body, inst)?)
    }

    /// Names a local value or a block, unless the name is empty or there is no value.
    pub(super) fn give_name(&mut self, value: Value, name: &Text) -> Result {
        let name =
            name.optional("name")?.filter(|name| !name.is_empty() && self.body.type_of(value) != Type::VOID);
        name.inspect(|&name| self.body.set_name(value, name));
        Ok(())
    }
}

/// Makes a builder, which has no position yet.
#[unsafe(no_mangle)]
pub extern "C" fn jh_create_builder() -> jh_builder_ref {
    unattached(|| Ok(BUILDERS.insert(|_| None)?.handle(LAST_PART)))
}

/// Frees a builder.
#[unsafe(no_mangle)]
pub extern "C" fn jh_dispose_builder(b: jh_builder_ref) {
    if let (key, LAST_PART) = Key::of(b) {
        BUILDERS.remove(key);
    }
}

/// Moves a builder. If that fails it has no position, so that nothing more goes to the old one.
fn go<H>(
    builder: jh_builder_ref,
    target: *mut H,
    find: impl FnOnce(&mut Workshop) -> Result<(DraftId, Place, Option<DetailsId>)>,
) {
    unattached(|| {
        with_builder(builder, |position| {
            let (old, module) = (position.take(), key_of(target)?);
            let (draft, place, details) = within(module, find)?;
            let kept = old.filter(|old| (old.module, old.draft) == (module, draft)).map(|old| old.details);
            *position =
                Some(Position { module, draft, place, details: details.or(kept).unwrap_or(DetailsId::NONE) });
            Ok(())
        })
    })
}

/// Makes a builder add to the end of a block.
#[unsafe(no_mangle)]
pub extern "C" fn jh_position_builder_at_end(b: jh_builder_ref, block: jh_basic_block_ref) {
    go(b, block, |shop| {
        let (id, block) = shop.block(block)?;
        shop.draft(id).map(|_| (id, Place::AtEnd(block), None))
    });
}

/// Makes a builder add before an instruction, whose source line the new ones get.
#[unsafe(no_mangle)]
pub extern "C" fn jh_position_builder_before(b: jh_builder_ref, instruction: jh_value_ref) {
    go(b, instruction, |shop| {
        let (id, inst) = shop.inst(instruction)?;
        Ok((id, Place::Before(inst), Some(shop.draft(id)?.body.same_place(inst))))
    });
}

/// Takes a builder's position away.
#[unsafe(no_mangle)]
pub extern "C" fn jh_clear_insertion_position(b: jh_builder_ref) {
    unattached(|| with_builder(b, |position| Ok(position.take())));
}

/// The block in which a builder stands, or NULL if it has no position.
#[unsafe(no_mangle)]
pub extern "C" fn jh_get_insert_block(b: jh_builder_ref) -> jh_basic_block_ref {
    unattached(|| {
        let Some(position) = with_builder(b, |position| Ok(*position))? else {
            return Ok(Default::default());
        };
        within(position.module, |shop| {
            let block = match position.place {
                Place::AtEnd(block) => block,
                Place::Before(inst) => shop.draft(position.draft)?.locate(inst)?.0,
            };
            shop.name(Item::Local(position.draft, block.into()))
        })
    })
}

/// Says where the builder's function is defined, for backtraces and debuggers. New instructions belong to that line.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_source(b: jh_builder_ref, function: Text, file: Text, line: u32) {
    describe(b, |build| {
        Ok((function.get("function")?, file.get("file")?)).map(|it| build.set_source(it.0, it.1, line))
    });
}

/// Sets the source line of new instructions. It does nothing in a function that has no source.
#[unsafe(no_mangle)]
pub extern "C" fn jh_set_line(b: jh_builder_ref, line: u32) {
    describe(b, |build| {
        build.set_line(line);
        Ok(())
    });
}

fn describe(builder: jh_builder_ref, set: impl FnOnce(&mut Builder<'_>) -> Result) {
    at(builder, |_, draft, position| {
        let mut build = Builder { details: position.details, ..Builder::new(&draft.types, &mut draft.body) };
        set(&mut build).map(|()| position.details = build.details)
    });
}
