//! `ghccc`, which passes an argument in the frame pointer and keeps no register. No frame could be walked under that, so
//! JIT code has the real convention only at its border.
//!
//! Inside, a function is `ptr f(ptr image, ptr itself)` in the C convention. It finds its arguments in the *image* of the
//! registers, and leaves its result there. It returns null, or else native code that it wants to be jumped to.
//!
//! A function's stable address is that of a [front](ghc_front), which makes an image and calls the stub behind it.

use std::ops::Range;

use jit_host_ir::{
    Access, Align, Block, Body, Builder, CastOp, Constant, Convention, Flags, Function, Inst, InstData,
    IntPredicate, Known, Op, Substitution, Type, Types, Value, ValueKind,
};

use crate::lower::tail_call_of;
use crate::{Linker, Source, Target, host, parts};

/// What a processor supplies.
pub(crate) struct Border {
    /// How many general and vector registers carry arguments, and how many carry a result.
    pub arguments: [usize; 2],
    pub results: [usize; 2],
    /// A C function of an image and of native code, which calls that unless it is null.
    pub finish: unsafe extern "C" fn(*mut u8, usize),
    pub front: fn() -> [u8; FRONT_BYTES],
    pub bridge: fn(usize) -> Vec<u8>,
}

pub(crate) const FRONT_BYTES: usize = 32;
/// An image has a word for each general register, and then 16 bytes for each vector register. Between JIT functions, there
/// may be this many of each, which is more than any processor has.
const MOST_REGISTERS: usize = 16;
pub(crate) const VECTORS: usize = 8 * MOST_REGISTERS;
pub(crate) const IMAGE_BYTES: usize = VECTORS + 16 * MOST_REGISTERS;

const ACCESS: Access = Access::plain(Align::EIGHT);

/// The code that must stand right before the stub of such a function, and gives it its address. Most have none.
pub fn ghc_front(function: &Function) -> Option<[u8; FRONT_BYTES]> {
    host::GHC.filter(|_| function.convention == Convention::GHC).map(|border| (border.front)())
}

/// What the slot of a declaration with a front must hold for calls to reach this native code.
pub fn ghc_bridge(native: usize) -> Option<Vec<u8>> {
    host::GHC.map(|border| (border.bridge)(native))
}

/// Stands in for a callee that turns out to be native.
extern "C" fn hand_back(_image: *mut u8, native: usize) -> usize {
    native
}

/// A scalar or a short vector within a value, and its offset in the image.
struct Leaf {
    path: Vec<u32>,
    ty: Type,
    offset: usize,
}

/// The leaves of each of some values, unless one has no register.
fn lay_out(types: &Types, values: impl Iterator<Item = Type>, most: [usize; 2]) -> Option<Vec<Vec<Leaf>>> {
    let mut taken = [0, 0];
    let leaves_of = |ty: Type| {
        let (mut leaves, mut pending) =
            (Vec::new(), Vec::from_iter((ty != Type::VOID).then_some((Vec::new(), ty))));
        while let Some((path, ty)) = pending.pop() {
            if ty.is_aggregate() {
                let count =
                    types.member_count(ty).filter(|&count| count <= 2 * MOST_REGISTERS as u64)? as u32;
                for index in (0..count).rev() {
                    pending.push(([&path[..], &[index]].concat(), types.member(ty, index.into())?));
                }
                continue;
            }
            let is_vector = matches!(ty, Type::F32 | Type::F64)
                || ty.is_vector() && parts::is_addressable(types, ty) && types.layout(ty)?.store_size == 16;
            let is_general = !ty.is_float() && ty.scalar_bits().is_some_and(|bits| bits <= 64);
            let class = usize::from(is_vector);
            ((is_vector || is_general) && taken[class] < most[class]).then_some(())?;
            leaves.push(Leaf { path, ty, offset: [8 * taken[0], VECTORS + 16 * taken[1]][class] });
            taken[class] += 1;
        }
        Some(leaves)
    };
    values.map(leaves_of).collect()
}

/// Where the arguments and the result of one function or call are.
struct Places {
    arguments: Vec<Vec<Leaf>>,
    result: Vec<Leaf>,
}

impl Places {
    fn of(types: &Types, ty: Type, attributes: &jit_host_ir::Attributes, most: [usize; 2]) -> Option<Self> {
        let signature = types.signature(ty).filter(|signature| !signature.variadic)?;
        attributes.params().iter().all(|param| !param.has(Known::ByVal)).then_some(())?;
        Some(Self {
            arguments: lay_out(types, signature.params.iter().copied(), most)?,
            result: lay_out(types, [signature.result].into_iter(), host::GHC?.results)?.pop()?,
        })
    }
}

pub(crate) fn is_used(source: &Source) -> bool {
    host::GHC.is_some()
        && (source.function.convention == Convention::GHC
            || source.body.all_details().iter().any(|details| details.convention == Convention::GHC))
}

/// The function and its body in the inner convention, with the same handles. What does not fit is left for lowering to refuse.
pub(crate) fn rewrite(source: &Source, linker: &dyn Linker, heap: Range<usize>) -> (Function, Body) {
    let (types, mut body) = (source.types, source.body.clone());
    let own = (source.function.convention == Convention::GHC)
        .then(|| Places::of(types, source.function.ty, &source.function.attributes, [MOST_REGISTERS; 2]))
        .flatten();
    let inner_type = types.function(Type::PTR, [Type::PTR; 2]);
    let mut rewrite =
        Rewrite { source, linker, heap, inner_type, own_image: None, results: Substitution::default() };
    // It stands for the first parameter of the inner convention until the others are gone.
    let image = body.create(InstData::new(Op::Freeze, Type::PTR), &[]);
    rewrite.own_image = own.as_ref().map(|own| (image.into(), own));
    for block in source.body.blocks() {
        rewrite.block(&mut Builder::at(types, &mut body, block));
    }
    body.substitute(&rewrite.results);
    let Some(own) = &own else { return (source.function.clone(), body) };

    let mut is_needed = vec![false; own.arguments.len()];
    for &operand in body.all_insts().flat_map(|inst| body.operands(inst)) {
        if let ValueKind::Param(position) = operand.kind() {
            is_needed[position as usize] = true;
        }
    }
    let params: Vec<_> = Builder::insert_at(types, &mut body, (Block::ENTRY, 0), |build| {
        let params = source.body.params().iter().zip(&own.arguments).zip(is_needed);
        params
            .map(|((&ty, leaves), is_needed)| is_needed.then(|| load(build, image.into(), ty, leaves)))
            .collect()
    });
    body.map_operands(|operand| match operand.kind() {
        ValueKind::Param(position) => params[position as usize].unwrap_or(operand),
        ValueKind::Inst(inst) if inst == image => Value::param(0),
        _ => operand,
    });
    body.set_params(&[Type::PTR; 2]);
    (source.hidden_function(inner_type), body)
}

struct Rewrite<'a> {
    source: &'a Source<'a>,
    linker: &'a dyn Linker,
    heap: Range<usize>,
    inner_type: Type,
    /// If the function itself has the convention.
    own_image: Option<(Value, &'a Places)>,
    results: Substitution,
}

impl Rewrite<'_> {
    fn block(&mut self, build: &mut Builder<'_>) {
        let (old, block) = (self.source.body, build.block);
        let tail_call = tail_call_of(self.source.function, old, block);
        for inst in build.body.take_insts(block) {
            build.details = build.body.same_place(inst);
            match (old.definition(inst.into()), self.places_of_call(inst), self.own_image) {
                (_, Some(places), Some((image, own))) if tail_call == Some(inst) => {
                    self.pass(build, (inst, inst), image, &places, Some(own));
                    build.body[inst].flags = Flags::MUSTTAIL;
                    return build.ret(Value::from(inst));
                }
                (_, Some(places), _) => self.call(build, inst, &places),
                (Some((Op::Ret, result)), _, Some((image, own))) => {
                    for &result in result {
                        store(
                            build,
                            image,
                            result,
                            &own.result,
                            self.source.function.attributes.result().has(Known::SignExt),
                        );
                    }
                    let null = build.constant(Constant::zero(Type::PTR));
                    build.ret(null);
                }
                _ => build.body.append(block, inst),
            }
        }
    }

    fn places_of_call(&self, inst: Inst) -> Option<Places> {
        let Source { types, body, .. } = *self.source;
        let (Op::Call(ty) | Op::Invoke(ty)) = body[inst].op else { return None };
        let details = Some(body.details(inst)).filter(|details| details.convention == Convention::GHC)?;
        let most = match self.target(inst) {
            Some(Target::Address(_)) => host::GHC?.arguments,
            _ => [MOST_REGISTERS; 2],
        };
        Places::of(types, ty, &details.attributes, most)
    }

    fn target(&self, call: Inst) -> Option<Target> {
        self.linker.symbol(self.source.body.direct_callee(call)?).ok()
    }

    /// A call that comes back.
    fn call(&mut self, build: &mut Builder<'_>, call: Inst, places: &Places) {
        let (old, size) = (self.source.body, build.int(Type::I32, IMAGE_BYTES as i64));
        let image =
            build.body.create(InstData::new(Op::Alloca(Type::I8, Align::SIXTEEN), Type::PTR), &[size]);
        build.body.insts_mut(Block::ENTRY).insert(0, image);
        let inner = build.body.create(old[call], &[]);
        self.pass(build, (call, inner), image.into(), places, None);
        let finish = |build: &mut Builder<'_>| {
            let routine = host::GHC.map_or(0, |border| border.finish as usize);
            let (ty, routine) = (build.types.function(Type::VOID, [Type::PTR; 2]), address(build, routine));
            build.call_address(ty, routine, &[image.into(), inner.into()]);
            (old[call].ty != Type::VOID).then(|| load(build, image.into(), old[call].ty, &places.result))
        };
        let normal = matches!(old[call].op, Op::Invoke(_))
            .then(|| build.body.successors(build.block).next())
            .flatten();
        let result = match normal {
            Some(normal) => {
                let returned = build.body.split_edge(build.block, normal);
                Builder::insert_at(build.types, build.body, (returned, 0), finish)
            }
            None => finish(build),
        };
        if let Some(result) = result {
            self.results.insert(call, result);
        }
    }

    /// Fills an image, and makes `inner` the call in the inner convention. The image has the caller's `own` arguments still.
    fn pass(
        &self,
        build: &mut Builder<'_>,
        (call, inner): (Inst, Inst),
        image: Value,
        places: &Places,
        own: Option<&Places>,
    ) {
        let old = self.source.body;
        for (position, (&argument, leaves)) in old.arguments(call).iter().zip(&places.arguments).enumerate() {
            let offsets = |leaves: &[Leaf]| leaves.iter().map(|leaf| leaf.offset).collect::<Vec<_>>();
            let is_in_place = matches!((argument.kind(), own), (ValueKind::Param(param), Some(own))
                if offsets(&own.arguments[param as usize]) == offsets(leaves) && old.type_of(argument).scalar_bits() == Some(64));
            if !is_in_place && !old.as_constant(argument).is_some_and(Constant::is_undefined) {
                store(
                    build,
                    image,
                    argument,
                    leaves,
                    old.details(call).attributes.param(position).has(Known::SignExt),
                );
            }
        }
        let pointer = old.operands(call)[0];
        let callee = match self.target(call) {
            Some(Target::Function { .. }) => pointer,
            _ => self.inner_address(build, pointer),
        };
        let targets = old.operands(call).iter().copied().filter(|operand| operand.as_block().is_some());
        let operands: Vec<_> = [callee, image, pointer].into_iter().chain(targets).collect();
        let op = if operands.len() > 3 { Op::Invoke(self.inner_type) } else { Op::Call(self.inner_type) };
        let mut data = InstData::new(op, Type::PTR);
        data.details = build.details;
        build.body.replace(inner, data, &operands);
        build.body.append(build.block, inner);
    }

    /// The stub behind a front, or for native code, what hands that back.
    fn inner_address(&self, build: &mut Builder<'_>, pointer: Value) -> Value {
        let [pointer_bits, start] =
            [pointer, address(build, self.heap.start)].map(|it| build.cast(CastOp::PtrToInt, it, Type::I64));
        let (distance, size) = (build.sub(pointer_bits, start), build.int(Type::I64, self.heap.len() as i64));
        let is_ours = build.icmp(IntPredicate::Ult, distance, size);
        let (stub, native) =
            (build.offset(pointer, FRONT_BYTES as i64), address(build, hand_back as *const () as usize));
        build.select(is_ours, stub, native)
    }
}

fn address(build: &mut Builder<'_>, address: usize) -> Value {
    build.constant(Constant::bits(Type::PTR, address as u64))
}

fn store(build: &mut Builder<'_>, image: Value, value: Value, leaves: &[Leaf], is_signed: bool) {
    for leaf in leaves {
        let mut member = leaf.path.iter().fold(value, |whole, &index| build.extract_value(whole, index));
        if leaf.ty.is_int() {
            member = build.resize(if is_signed { CastOp::SExt } else { CastOp::ZExt }, member, Type::I64);
        }
        let place = build.offset(image, leaf.offset as i64);
        build.inst(Op::Store(ACCESS), Type::VOID, &[member, place]);
    }
}

fn load(build: &mut Builder<'_>, image: Value, ty: Type, leaves: &[Leaf]) -> Value {
    let mut whole = build.constant(Constant::poison(ty));
    for leaf in leaves {
        let place = build.offset(image, leaf.offset as i64);
        let mut member =
            build.inst(Op::Load(ACCESS), if leaf.ty.is_int() { Type::I64 } else { leaf.ty }, &[place]).into();
        if leaf.ty.is_int() {
            member = build.resize(CastOp::ZExt, member, leaf.ty);
        }
        if leaf.path.is_empty() {
            return member;
        }
        let path: Vec<_> = leaf.path.iter().map(|&index| build.int(Type::I32, index.into())).collect();
        whole = build.inst(Op::InsertValue, ty, &[&[whole, member], &path[..]].concat()).into();
    }
    whole
}
