; passes: inline shortcuts number tidy
; Under `strictfp`, a call may read the rounding mode and raise exceptions, whatever its callee says of memory.

declare double @pure(double) nounwind willreturn memory(none)
declare double @sqrt(double)
declare double @llvm.experimental.constrained.fdiv.f64(double, double, metadata, metadata)

define double @_ordinary(double %x) {
  %third = fdiv double %x, 3.0
  ret double %third
}

define double @_strict(double %x) strictfp {
  %third = call double @llvm.experimental.constrained.fdiv.f64(double %x, double 3.0, metadata !"round.dynamic", metadata !"fpexcept.strict") strictfp
  ret double %third
}

define void @strict(double %x) strictfp {
  %first = call double @pure(double %x) strictfp
  %second = call double @pure(double %x) strictfp
  %root = call double @sqrt(double %x) strictfp
  %called = call double @_ordinary(double %x) strictfp
  %inlined = call double @_strict(double 1.0) strictfp
  ret void
}

define double @ordinary(double %x) {
  %inlined = call double @_ordinary(double %x)
  %called = call double @_strict(double %inlined)
  ret double %called
}

; expected:
; define void @strict(double %x) #0 {
;   %first = call double @pure(double %x) #0
;   %second = call double @pure(double %x) #0
;   %root = call double @sqrt(double %x) #0
;   %called = call double @_ordinary(double %x) #0
;   %1 = call double @llvm.experimental.constrained.fdiv.f64(double 1.000000e+00, double 3.000000e+00, metadata !"round.dynamic", metadata !"fpexcept.strict") #0
;   ret void
; }
; define double @ordinary(double %x) {
;   %1 = fdiv double %x, 3.000000e+00
;   %called = call double @_strict(double %1)
;   ret double %called
; }
