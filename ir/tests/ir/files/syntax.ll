; One of every construct that both readers know, as LLVM 22 prints it.
; After a change: llvm-as-22 syntax.ll
source_filename = "syntax.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

module asm ".p2align 4"
module asm "# \22quoted\22"

%outer = type { %inner, [2 x %inner], ptr addrspace(3) }
%inner = type <{ i8, i32 }>
%"größe; }" = type { <4 x float>, {} }
%hidden = type opaque

$group = comdat any
$big = comdat largest

@0 = private unnamed_addr constant [5 x i8] c"a\00\FF\\\00", align 1
@words = internal constant [3 x i16] [i16 1, i16 -2, i16 0], section ".rodata.x", partition "p"
@big = weak_odr hidden global %outer { %inner <{ i8 1, i32 2 }>, [2 x %inner] zeroinitializer, ptr addrspace(3) null }, comdat, align 64, !type !2, !type !3
@odd = linkonce_odr protected local_unnamed_addr global %"größe; }" undef, comdat($group), no_sanitize_address, sanitize_address_dyninit
@outside = external dso_local global %hidden, code_model "large"
@maybe = extern_weak global i8
@shared = common global i64 0 #3
@far = addrspace(3) externally_initialized global i1 true
@own = thread_local(initialexec) global i65 -1
@wide = dllexport global { i128, i128, i256, i64 } { i128 -170141183460469231731687303715884105728, i128 18446744073709551615, i256 -2, i64 -9223372036854775808 }
@floats = global { half, bfloat, float, float, float, double, x86_fp80, fp128, ppc_fp128 } { half 0xH3C00, bfloat 0xR3F80, float 0x3FB99999A0000000, float 0x7FF4000000000000, float 0x36A0000000000000, double -0.000000e+00, x86_fp80 0xK4000D000000000000001, fp128 0xL00000000000000013FFF000000000000, ppc_fp128 0xM3FF00000000000000000000000000001 }
@lanes = global { <2 x i8>, <4 x double>, <2 x ptr>, <2 x i1> } { <2 x i8> <i8 1, i8 poison>, <4 x double> splat (double 2.500000e+00), <2 x ptr> <ptr @0, ptr null>, <2 x i1> <i1 true, i1 false> }
@distance = constant i32 trunc (i64 sub nsw (i64 ptrtoint (ptr @words to i64), i64 ptrtoint (ptr @distance to i64)) to i32)
@inside = global [3 x ptr] [ptr getelementptr inbounds nuw inrange(-2, 4) (i8, ptr @words, i64 2), ptr addrspacecast (ptr addrspace(3) @far to ptr), ptr inttoptr (i64 16 to ptr)]
@table = internal constant [1 x ptr] [ptr blockaddress(@dispatch, %first)]
@llvm.used = appending global [1 x ptr] [ptr @table], section "llvm.metadata"

@second = weak unnamed_addr alias i16, getelementptr (i8, ptr @words, i64 2)
@chosen = ifunc void (), ptr @choose

define ptr @choose() gc "shadow-stack" {
  ret ptr @1
}

define internal fastcc void @1() unnamed_addr #0 section ".text.x" comdat($group) align 32 !prof !4 {
  unreachable
}

define i32 @integers(i32 signext %a, i32 range(i32 -1, 10) %b, i128 range(i128 -5, 18446744073709551616) %c) {
entry:
  %0 = add nuw nsw i32 %a, %b
  %1 = sdiv exact i32 %0, -3
  %"a b" = or disjoint i32 %1, 4
  %2 = trunc nuw i32 %"a b" to i8
  %3 = zext nneg i8 %2 to i64
  %4 = icmp samesign ult i64 %3, 7
  %5 = select i1 %4, i32 %a, i32 poison
  %6 = freeze i32 %5
  br label %later

earlier:
  %7 = xor i32 %defined.later, 1
  %8 = tail call i32 @llvm.ctlz.i32(i32 %7, i1 false), !annotation !5
  ret i32 %8

later:
  %defined.later = phi i32 [ %6, %entry ], [ %9, %later ], [ %9, %later ]
  %9 = shl i32 %defined.later, 1
  switch i32 %9, label %earlier [
    i32 0, label %later
    i32 -1, label %later
  ], !unpredictable !6
}

define nofpclass(nan ninf) float @reals(float %0, <4 x float> %1, ptr %2) #1 {
  %4 = fmul fast float %0, 5.000000e-01
  %5 = fneg nnan nsz float %4
  %6 = fcmp ninf ueq <4 x float> %1, zeroinitializer
  %7 = insertelement <4 x float> %1, float %5, i64 1
  %8 = shufflevector <4 x float> %7, <4 x float> poison, <2 x i32> <i32 3, i32 poison>
  %9 = extractelement <2 x float> %8, i32 0
  %10 = fpext contract float %9 to double
  %11 = call reassoc afn float @llvm.sqrt.f32(float %9)
  %12 = call <4 x float> @llvm.masked.load.v4f32.p0(ptr align 4 %2, <4 x i1> %6, <4 x float> %1)
  %13 = getelementptr nusw float, ptr %2, <2 x i64> <i64 0, i64 1>
  %14 = call float @llvm.experimental.constrained.fadd.f32(float %11, float %0, metadata !"round.dynamic", metadata !"fpexcept.strict") #1
  ret float %14
}

define void @memory(ptr noalias sret(%outer) align 8 captures(address, ret: address, provenance) initializes((0, 4), (8, 12)) %0, ptr byval(%inner) dereferenceable(5) %1, i64 %2, ...) #2 {
  %4 = alloca %outer, i64 %2, align 4294967296
  %5 = alloca ptr, align 8
  call void @llvm.lifetime.start.p0(ptr %5)
  %6 = load atomic volatile i32, ptr %0 syncscope("singlethread") acquire, align 4, !range !7
  store atomic i32 %6, ptr %1 release, align 4
  %7 = cmpxchg weak volatile ptr %0, i32 %6, i32 1 acq_rel monotonic, align 8
  %8 = extractvalue { i32, i1 } %7, 1
  %9 = insertvalue { i8, [2 x i1] } undef, i1 %8, 1, 0
  %10 = atomicrmw usub_sat ptr %0, i32 2 syncscope("agent") seq_cst, align 4
  fence seq_cst
  %11 = va_arg ptr %5, double
  call void @llvm.assume(i1 true) [ "align"(ptr %0, i64 8), "cold"() ]
  call void @llvm.experimental.noalias.scope.decl(metadata !8)
  %12 = notail call cc99 noundef i32 (ptr, ...) @report(ptr nonnull @0, double %11, i8 zeroext 1) [ "deopt"(i32 %6) ]
  ret void
}

define i32 @exceptions() personality ptr @report {
  %1 = invoke i32 (ptr, ...) @report(ptr null)
          to label %2 unwind label %5

2:
  %3 = call i32 asm sideeffect alignstack inteldialect "nop", "=r,0"(i32 %1)
  callbr void asm "", "!i"()
          to label %4 [label %4]

4:
  ret i32 %3

5:
  %6 = landingpad { ptr, i32 }
          cleanup
          catch ptr null
          filter [1 x ptr] [ptr @maybe]
  resume { ptr, i32 } %6
}

define void @forward(ptr %0, ...) {
  musttail call void (ptr, ...) %0(ptr %0, ...)
  ret void
}

; One label is named by a global, one by the function itself, and one only by another function.
define ptr @dispatch(ptr %target) {
entry:
  indirectbr ptr %target, [label %first, label %second, label %third]

first:
  ret ptr blockaddress(@dispatch, %second)

second:
  ret ptr blockaddress(@neighbour, %only)

third:
  ret ptr null
}

define ptr @neighbour() {
entry:
  br label %only

only:
  ret ptr blockaddress(@dispatch, %third)
}

declare !callback !11 i32 @report(ptr, ...)

declare noalias ptr @allocate(i64, i64 allocalign) #4

declare i32 @llvm.ctlz.i32(i32, i1)
declare float @llvm.sqrt.f32(float)
declare <4 x float> @llvm.masked.load.v4f32.p0(ptr, <4 x i1>, <4 x float>)
declare float @llvm.experimental.constrained.fadd.f32(float, float, metadata, metadata) #5
declare void @llvm.lifetime.start.p0(ptr)
declare void @llvm.assume(i1)
declare void @llvm.experimental.noalias.scope.decl(metadata)

attributes #0 = { cold noreturn alignstack=16 memory(read, argmem: readwrite, errnomem: write) uwtable(sync) "bare" "key"="a\22b" }
attributes #1 = { strictfp }
attributes #2 = { uwtable vscale_range(1,16) }
attributes #3 = { "bss-section"="x" }
attributes #4 = { allockind("alloc,zeroed") allocsize(0,1) memory(inaccessiblemem: readwrite) }
attributes #5 = { nocallback nofree nosync nounwind strictfp willreturn memory(inaccessiblemem: readwrite) }

!named = !{!0, !1}
!odd\20name = !{}

!0 = !{ptr @words, null, !"a\00\FF", double 1.000000e+00, ptr getelementptr (i8, ptr @big, i64 1)}
!1 = distinct !{!1, !0}
!2 = !{i64 0, !"first"}
!3 = !{i64 8, !"second"}
!4 = !{!"function_entry_count", i64 7}
!5 = !{!"note"}
!6 = !{}
!7 = !{i32 0, i32 9}
!8 = !{!9}
!9 = distinct !{!9, !10}
!10 = distinct !{!10}
!11 = !{!12}
!12 = !{i64 0, i1 false}
