//! Handles through which an embedder calls JIT code.

use std::fmt;
use std::marker::PhantomData;

use jit_host_ir::{Convention, Known, Name, Type, Types};

use super::Host;
use crate::code::Claim;
use crate::process::error::{Error, Result};
use crate::process::scalar::Scalar;
use crate::process::threads;
use crate::program::{Lifecycle, SymbolName};
use crate::sys::arch::calls::{self, MAX_ARGUMENTS, SlotArgument, Word};

/// An argument with one of these does not go where a C function's would.
const PASSED_ELSEWHERE: [Known; 4] = [Known::ByVal, Known::Nest, Known::SwiftSelf, Known::SwiftError];

/// A function whose signature is checked at each call. It follows every publication.
///
/// ```
/// use jit_host::{Host, Scalar, ir::Module};
///
/// let host = Host::new()?;
/// host.load(Module::parse(host.types(), "define double @negate(double %x) { %y = fneg double %x \n ret double %y }")?)?;
/// let negate = host.dynamic_function("negate")?;
/// assert_eq!(unsafe { negate.call(&[Scalar::F64(1.5)]) }?, Some(Scalar::F64(-1.5)));
/// # Ok::<(), jit_host::Error>(())
/// ```
#[derive(Clone)]
pub struct DynamicFunction {
    callee: SlotArgument,
    name: Name,
    ty: Type,
    /// It keeps that type.
    types: Types,
    /// For each parameter, whether a narrow integer goes in with its sign.
    sign_extends: Box<[bool]>,
    _claim: Claim,
    _host: Host,
}

impl DynamicFunction {
    pub(super) fn find(host: &Host, name: &SymbolName) -> Result<Self> {
        let (definition, claim) = host.core().read(|program| {
            let id = program.find(name)?;
            let lifecycles = [None, program.record(id).home()].map(|unit| program.lifecycle(unit));
            if lifecycles.into_iter().flatten().any(Lifecycle::is_pending) {
                return Err(Error::ConstructorsPending);
            }
            program.function(id).map(|definition| (definition.clone(), definition.entry.claim()))
        })?;
        let (symbol, types) = (&definition.symbol, &definition.types);
        let ty = symbol.value_type();
        let declared = symbol.as_function().cloned().unwrap_or_else(|| jit_host_ir::Function::new(ty));
        let is_word = |ty: &Type| {
            ty.is_pointer()
                || matches!(*ty, Type::F32 | Type::F64)
                || ty.int_bits().is_some_and(|bits| bits <= 64)
        };
        let signature = types.signature(ty).filter(|signature| {
            !signature.variadic
                && signature.params.len() <= MAX_ARGUMENTS
                && signature.params.iter().all(is_word)
                && (signature.result == Type::VOID || is_word(&signature.result))
                && matches!(declared.convention, Convention::C | Convention::FAST | Convention::COLD)
                && !declared
                    .attributes
                    .params()
                    .iter()
                    .any(|param| PASSED_ELSEWHERE.iter().any(|&known| param.has(known)))
        });
        let Some(signature) = signature else {
            let wanted =
                format!("a C function of up to {MAX_ARGUMENTS} integers, pointers, floats and doubles");
            return Err(Error::Signature {
                function: symbol.name.clone(),
                actual: types.display(ty).to_string(),
                wanted,
            });
        };
        Ok(Self {
            callee: SlotArgument::new(definition.entry.slot_address(), &declared.attributes),
            name: symbol.name.clone(),
            ty,
            types: types.clone(),
            sign_extends: (0..signature.params.len())
                .map(|at| declared.attributes.param(at).has(Known::SignExt))
                .collect(),
            _claim: claim,
            _host: host.clone(),
        })
    }

    /// The types of its parameters and its result.
    pub fn signature(&self) -> &jit_host_ir::Signature {
        self.types.signature(self.ty).expect("a handle is made only for a function")
    }

    /// The same function, checked once and for all.
    pub fn typed<S: Signature>(self) -> Result<TypedFunction<S>> {
        let wanted = self.types.function(S::RESULT, S::PARAMS);
        // A raw pointer stands for a reference too.
        let fits =
            |(&wanted, &own): (&Type, &Type)| wanted == own || (wanted, own) == (Type::PTR, Type::REFERENCE);
        let jit_host_ir::Signature { params, result, .. } = self.signature();
        if params.len() != S::PARAMS.len()
            || !S::PARAMS.iter().zip(params).chain([(&S::RESULT, result)]).all(fits)
        {
            return Err(self.mismatch(self.types.display(wanted).to_string()));
        }
        Ok(TypedFunction { function: self, signature: PhantomData })
    }

    fn mismatch(&self, wanted: String) -> Error {
        Error::Signature {
            function: self.name.clone(),
            actual: self.types.display(self.ty).to_string(),
            wanted,
        }
    }

    /// Calls it. Returns `None` for `void`.
    ///
    /// # Safety
    ///
    /// IR can do whatever C can. The function must be sound to run with these arguments.
    pub unsafe fn call(&self, arguments: &[Scalar]) -> Result<Option<Scalar>> {
        let jit_host_ir::Signature { params, result, .. } = self.signature();
        let word = |at: usize| match (arguments[at], params[at]) {
            (Scalar::Int(value), ty) => {
                Some(Word::Integer(extend(value as u64, ty.int_bits()?, self.sign_extends[at])))
            }
            (Scalar::F32(value), Type::F32) => Some(Word::Float(value.to_bits().into())),
            (Scalar::F64(value), Type::F64) => Some(Word::Float(value.to_bits())),
            (Scalar::Pointer(value), ty) if ty.is_pointer() => Some(Word::Integer(value as u64)),
            _ => None,
        };
        if arguments.len() != params.len() || !(0..params.len()).all(|at| word(at).is_some()) {
            return Err(self.mismatch(format!("a function of {arguments:?}")));
        }
        // SAFETY: the arguments fit the signature, and the caller vouches for the rest.
        let returned = unsafe { calls::call(self.callee, (0..params.len()).filter_map(word)) };
        threads::outcome()?;
        Ok(match (*result, result.int_bits()) {
            (Type::VOID, _) => None,
            (Type::F32, _) => Some(Scalar::F32(f32::from_bits(returned.float.to_bits() as u32))),
            (Type::F64, _) => Some(Scalar::F64(returned.float)),
            (_, Some(bits)) => Some(Scalar::Int(extend(returned.integer, bits, bits > 1) as i64)),
            _ => Some(Scalar::Pointer(returned.integer as *mut u8)),
        })
    }
}

impl fmt::Debug for DynamicFunction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "@{}: {}", self.name, self.types.display(self.ty))
    }
}

fn extend(value: u64, bits: u32, with_sign: bool) -> u64 {
    let (unused, shifted) = (64 - bits, value << (64 - bits));
    if with_sign { (shifted as i64 >> unused) as u64 } else { shifted >> unused }
}

/// A function whose signature has been checked against `S`, such as `fn(i64, *const u8) -> f64`. It follows
/// every publication, and a call costs a few nanoseconds more than one through a function pointer.
///
/// See the [crate's documentation](crate) for an example.
#[derive(Clone, Debug)]
pub struct TypedFunction<S> {
    function: DynamicFunction,
    signature: PhantomData<S>,
}

mod sealed {
    /// Calls rely on each type being passed as its `Word`, so nobody else may implement these traits.
    pub trait Sealed {}
}

/// A Rust type that JIT code can take and return: an integer, `bool`, a float, a raw pointer, or `()`.
pub trait Passable: sealed::Sealed {
    /// Its type in the IR.
    const TYPE: Type;
    /// What it is passed as. Any bits are a valid one, as they must be after a fault.
    #[doc(hidden)]
    type Word;
    #[doc(hidden)]
    fn into_word(self) -> Self::Word;
    #[doc(hidden)]
    fn from_word(word: Self::Word) -> Self;
}

macro_rules! passable {
    ($([$($generic:ident)?] $rust:ty = $ir:ident),*) => {$(
        impl<$($generic)?> sealed::Sealed for $rust {}
        impl<$($generic)?> Passable for $rust {
            const TYPE: Type = Type::$ir;
            type Word = Self;
            #[inline]
            fn into_word(self) -> Self { self }
            #[inline]
            fn from_word(word: Self) -> Self { word }
        }
    )*};
}

passable!(
    [] () = VOID, [] i8 = I8, [] u8 = I8, [] i16 = I16, [] u16 = I16, [] i32 = I32, [] u32 = I32, [] i64 = I64,
    [] u64 = I64, [] isize = I64, [] usize = I64, [] f32 = F32, [] f64 = F64, [T] *const T = PTR, [T] *mut T = PTR
);

impl sealed::Sealed for bool {}

impl Passable for bool {
    const TYPE: Type = Type::I1;
    type Word = u8;

    #[inline]
    fn into_word(self) -> u8 {
        self.into()
    }

    #[inline]
    fn from_word(word: u8) -> Self {
        word & 1 != 0
    }
}

/// A `fn` type of up to twelve [`Passable`] parameters, which describes a JIT function.
pub trait Signature: sealed::Sealed {
    /// The types of the parameters in the IR.
    const PARAMS: &[Type];
    /// The type of the result in the IR.
    const RESULT: Type;
}

/// A pointer to an `extern "C"` function, which JIT code can call. One that may panic must be `"C-unwind"`.
pub trait HostFunction: sealed::Sealed {
    /// Where it is.
    fn address(self) -> *const u8;
}

macro_rules! signatures {
    ($($name:ident: $param:ident),*) => {
        impl<R: Passable, $($param: Passable),*> sealed::Sealed for fn($($param),*) -> R {}
        impl<R: Passable, $($param: Passable),*> Signature for fn($($param),*) -> R {
            const PARAMS: &[Type] = &[$($param::TYPE),*];
            const RESULT: Type = R::TYPE;
        }

        impl<R: Passable, $($param: Passable),*> TypedFunction<fn($($param),*) -> R> {
            /// Calls it. A fault comes back as an error, and a panic or an exception unwinds through.
            ///
            /// # Safety
            ///
            /// IR can do whatever C can. The function must be sound to run with these arguments.
            #[inline]
            #[allow(clippy::too_many_arguments, reason = "the signature is the embedder's")]
            pub unsafe fn call(&self, $($name: $param),*) -> Result<R> {
                // SAFETY: the signature was checked when the handle was made, and a function whose signature
                // changes gets another entry. The caller vouches for the rest.
                let word = unsafe {
                    calls::call_typed!(
                        self.function.callee,
                        (R::Word, R::TYPE) $(, $name.into_word() => ($param::Word, $param::TYPE))*
                    )
                };
                threads::outcome().map(|()| R::from_word(word))
            }
        }

        signatures!(@native [$($param)*] extern "C" fn($($param),*) -> R);
        signatures!(@native [$($param)*] extern "C-unwind" fn($($param),*) -> R);
        signatures!(@native [$($param)*] unsafe extern "C" fn($($param),*) -> R);
        signatures!(@native [$($param)*] unsafe extern "C-unwind" fn($($param),*) -> R);
    };
    (@native [$($param:ident)*] $pointer:ty) => {
        impl<R, $($param),*> sealed::Sealed for $pointer {}
        impl<R, $($param),*> HostFunction for $pointer {
            fn address(self) -> *const u8 {
                self as *const u8
            }
        }
    };
}

macro_rules! for_each_arity {
    () => { signatures!(); };
    ($name:ident: $param:ident $(, $names:ident: $params:ident)*) => {
        signatures!($name: $param $(, $names: $params)*);
        for_each_arity!($($names: $params),*);
    };
}

for_each_arity!(a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I, j: J, k: K, l: L);
