//! What the embedder is told when a guard fails, and how its answer gets back to the code.

use jit_host_optimizers::passes::guards::{Kind, Operand, Request};
use smallvec::SmallVec;

use super::error::{Error, Result};
use super::registry::Resident;
use super::scalar::Scalar;

/// The function that LLVM calls for a deoptimization.
pub(crate) const LLVM_HANDLER: &str = "__llvm_deoptimize";

/// A failed `llvm.experimental.guard`, or a call of `llvm.experimental.deoptimize`, as the
/// [handler](crate::Config::on_deoptimize) sees it.
///
/// A value that is no [`Scalar`], such as a struct, a vector or an `i128`, comes as a pointer to a copy.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Deoptimization<'a> {
    /// The call's arguments, without a guard's condition.
    pub arguments: &'a [Scalar],
    /// The operands of its `"deopt"` bundle.
    pub state: &'a [Scalar],
    /// If the function's result is no [`Scalar`], zeroed room to write it to. Otherwise null.
    pub result: *mut u8,
}

/// What becomes of a deoptimization.
pub(crate) enum Answer {
    Result(Option<Scalar>),
    /// The function at this address is to be called.
    Forward(usize),
    Unhandled,
}

/// Answers a request, and says whether anything could.
///
/// # Safety
///
/// The request must be followed by as many operands as it says.
pub(super) unsafe fn serve(host: &dyn Resident, request: *mut Request) -> Result<bool> {
    // SAFETY: the caller vouches for both, and they do not overlap.
    let (request, operands) = unsafe {
        let count = ((*request).arguments + (*request).state) as usize;
        (&mut *request, std::slice::from_raw_parts(request.add(1).cast::<Operand>(), count))
    };
    let values: SmallVec<[Scalar; 16]> = operands.iter().map(|&operand| scalar(operand)).collect();
    let (arguments, state) = values.split_at(request.arguments as usize);
    let result = if request.result.kind == Kind::Memory {
        request.result.bits as *mut u8
    } else {
        std::ptr::null_mut()
    };
    match host.deoptimize(&Deoptimization { arguments, state, result })? {
        Answer::Result(result) => {
            (request.forward, request.result.bits) = (0, bits(request.result.kind, result)?)
        }
        Answer::Forward(address) => request.forward = address as u64,
        Answer::Unhandled => return Ok(false),
    }
    Ok(true)
}

fn scalar(Operand { kind, bits }: Operand) -> Scalar {
    match kind {
        Kind::Void | Kind::Int => Scalar::Int(bits as i64),
        Kind::F32 => Scalar::F32(f32::from_bits(bits as u32)),
        Kind::F64 => Scalar::F64(f64::from_bits(bits)),
        Kind::Pointer | Kind::Memory => Scalar::Pointer(bits as *mut u8),
    }
}

fn bits(kind: Kind, result: Option<Scalar>) -> Result<u64> {
    match (kind, result) {
        (Kind::Void | Kind::Memory, None) => Ok(0),
        (Kind::Int, Some(Scalar::Int(value))) => Ok(value as u64),
        (Kind::F32, Some(Scalar::F32(value))) => Ok(value.to_bits().into()),
        (Kind::F64, Some(Scalar::F64(value))) => Ok(value.to_bits()),
        (Kind::Pointer, Some(Scalar::Pointer(value))) => Ok(value as u64),
        _ => Err(Error::refused(
            &"llvm.experimental.deoptimize".into(),
            format!("the handler gave {result:?} for a result of kind {kind:?}"),
        )),
    }
}
