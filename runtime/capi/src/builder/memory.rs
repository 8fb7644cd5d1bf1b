//! Instructions that reserve, address and access memory.

use jit_host::ir::{Builder, Flags, Inst, Op, Ordering, Value};

use super::enums::{ORDERINGS, RMW_OPS};
use super::site::{Site, at, build};
use super::{jh_builder_ref, jh_type_ref, jh_value_ref};
use crate::arguments::choose;
use crate::{Result, Text};

/// The address of a local variable, wherever the builder stands. Load and store it: compiling turns that into SSA values.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_variable(b: jh_builder_ref, type_: jh_type_ref, name: Text) -> jh_value_ref {
    at(b, |shop, draft, position| {
        let slot = Builder::new(&draft.types, &mut draft.body).alloca(shop.ty(type_)?);
        slot.as_inst().map_or(Ok(()), |inst| draft.check(shop, inst))?;
        draft.give_name(slot, &name)?;
        shop.name_new(position.draft, slot)
    })
}

/// `alloca`, where the builder stands.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_alloca(b: jh_builder_ref, type_: jh_type_ref, name: Text) -> jh_value_ref {
    build(b, name, [], |site, []| {
        let one = site.build.int(jit_host::ir::Type::I32, 1);
        Ok(site.build.alloca_array(site.shop.ty(type_)?, one))
    })
}

/// `alloca` of a number of objects.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_array_alloca(
    b: jh_builder_ref,
    type_: jh_type_ref,
    count: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [count], |site, [count]| Ok(site.build.alloca_array(site.shop.ty(type_)?, count)))
}

/// `load`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_load2(
    b: jh_builder_ref,
    type_: jh_type_ref,
    address: jh_value_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [address], |site, [address]| Ok(site.build.load(site.shop.ty(type_)?, address)))
}

/// `store`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_store(
    b: jh_builder_ref,
    value: jh_value_ref,
    address: jh_value_ref,
) -> jh_value_ref {
    build(b, Text::NULL, [value, address], |site, [value, address]| {
        Ok(site.build.store(value, address).into())
    })
}

/// `getelementptr`
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_build_gep2(
    b: jh_builder_ref,
    type_: jh_type_ref,
    base: jh_value_ref,
    indices: *const jh_value_ref,
    count: u32,
    name: Text,
) -> jh_value_ref {
    build(b, name, [base], |site, [base]| {
        // SAFETY: the caller passes this many values.
        let indices = unsafe { site.values(indices, count) }?;
        // A vector among the indices makes a vector of addresses.
        let shape = indices.iter().map(|&index| site.build.body.type_of(index)).find(|ty| ty.is_vector());
        let address = site.build.gep(site.shop.ty(type_)?, base, &indices);
        if let Some((shape, inst)) = shape.zip(address.as_inst()) {
            let (types, data) = (site.build.types, &mut site.build.body[inst]);
            data.ty = types.with_lane_type(shape, types.lane_type(data.ty));
        }
        Ok(address)
    })
}

/// `getelementptr inbounds`
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_build_in_bounds_gep2(
    b: jh_builder_ref,
    type_: jh_type_ref,
    base: jh_value_ref,
    indices: *const jh_value_ref,
    count: u32,
    name: Text,
) -> jh_value_ref {
    // SAFETY: the caller passes this many values.
    let address = unsafe { jh_build_gep2(b, type_, base, indices, count, name) };
    super::properties::set_flags(address, Flags::INBOUNDS, Ok(Flags::INBOUNDS));
    address
}

/// The address of a struct's field.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_struct_gep2(
    b: jh_builder_ref,
    type_: jh_type_ref,
    base: jh_value_ref,
    index: u32,
    name: Text,
) -> jh_value_ref {
    build(b, name, [base], |site, [base]| Ok(site.build.field(site.shop.ty(type_)?, base, index)))
}

/// `llvm.memcpy`. The alignments are only hints.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_mem_cpy(
    b: jh_builder_ref,
    target: jh_value_ref,
    target_align: u32,
    source: jh_value_ref,
    source_align: u32,
    bytes: jh_value_ref,
) -> jh_value_ref {
    _ = (target_align, source_align);
    build(b, Text::NULL, [target, source, bytes], |site, [to, from, bytes]| {
        Ok(site.build.memcpy(to, from, bytes))
    })
}

/// `llvm.memmove`. The alignments are only hints.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_mem_move(
    b: jh_builder_ref,
    to: jh_value_ref,
    to_align: u32,
    from: jh_value_ref,
    from_align: u32,
    bytes: jh_value_ref,
) -> jh_value_ref {
    _ = (to_align, from_align);
    build(b, Text::NULL, [to, from, bytes], |site, [to, from, bytes]| Ok(site.build.memmove(to, from, bytes)))
}

/// `llvm.memset`. The alignment is only a hint.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_mem_set(
    b: jh_builder_ref,
    target: jh_value_ref,
    byte: jh_value_ref,
    bytes: jh_value_ref,
    align: u32,
) -> jh_value_ref {
    _ = align;
    build(b, Text::NULL, [target, byte, bytes], |site, [to, byte, bytes]| {
        Ok(site.build.memset(to, byte, bytes))
    })
}

/// `va_arg`
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_va_arg(
    b: jh_builder_ref,
    list: jh_value_ref,
    type_: jh_type_ref,
    name: Text,
) -> jh_value_ref {
    build(b, name, [list], |site, [list]| {
        Ok(site.build.inst(Op::VaArg, site.shop.ty(type_)?, &[list]).into())
    })
}

pub(super) fn ordering_of(number: u32) -> Result<Ordering> {
    choose(ORDERINGS, number, "atomic ordering")
}

impl Site<'_> {
    /// Gives an atomic operation its scope.
    fn scoped(&mut self, atomic: Value, single_thread: bool) -> Value {
        let narrow =
            |inst: Inst| self.build.amend(inst, |details| details.sync_scope = Some("singlethread".into()));
        atomic.as_inst().filter(|_| single_thread).into_iter().for_each(narrow);
        atomic
    }
}

/// `fence`, with a `jh_atomic_ordering`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_fence(
    b: jh_builder_ref,
    ordering: u32,
    single_thread: bool,
    name: Text,
) -> jh_value_ref {
    build(b, name, [], |site, []| {
        let fence = site.build.fence(ordering_of(ordering)?);
        Ok(site.scoped(fence.into(), single_thread))
    })
}

/// `atomicrmw`, with a `jh_atomic_rmw_bin_op` and a `jh_atomic_ordering`.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_atomic_rmw(
    b: jh_builder_ref,
    operation: u32,
    address: jh_value_ref,
    value: jh_value_ref,
    ordering: u32,
    single_thread: bool,
) -> jh_value_ref {
    build(b, Text::NULL, [address, value], |site, [address, value]| {
        let op = choose(RMW_OPS, operation, "atomic operation")?;
        let old = site.build.atomic_rmw(op, address, value, ordering_of(ordering)?);
        Ok(site.scoped(old, single_thread))
    })
}

/// `cmpxchg`, with a `jh_atomic_ordering` for either outcome. It gives what was there, and whether it stored.
#[unsafe(no_mangle)]
pub extern "C" fn jh_build_atomic_cmp_xchg(
    b: jh_builder_ref,
    address: jh_value_ref,
    expected: jh_value_ref,
    replacement: jh_value_ref,
    success: u32,
    failure: u32,
    single_thread: bool,
) -> jh_value_ref {
    build(b, Text::NULL, [address, expected, replacement], |site, [address, old, new]| {
        let outcome = site.build.cmpxchg(address, old, new, ordering_of(success)?, ordering_of(failure)?);
        Ok(site.scoped(outcome, single_thread))
    })
}
