; One of everything that a module can hold. format1.jhm was packed from it, so neither may change.
source_filename = "every thing.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"
module asm "# a line"

%pair = type { i32, i64 }
%packed = type <{ i8, %pair }>
%"odd name\22" = type { [2 x %pair], <4 x float> }
%hidden = type opaque

$group = comdat any
$largest = comdat largest

@zero = common global %pair zeroinitializer, align 8
@text = private unnamed_addr constant [6 x i8] c"a\22\\\0A\FF\00", section ".rodata.text"
@"0" = internal constant %packed <{ i8 -1, %pair { i32 1, i64 -9223372036854775808 } }>
@"gr\C3\BC\C3\9Fe" = weak_odr protected local_unnamed_addr global %"odd name\22" undef, comdat($group)
@largest = linkonce_odr hidden global [3 x i16] [i16 1, i16 poison, i16 3], comdat
@outside = external dso_local global %hidden
@maybe = extern_weak global i8
@each = thread_local(initialexec) externally_initialized global i128 -170141183460469231731687303715884105727 #0
@far = addrspace(3) global ptr addrspace(1) addrspacecast (ptr @zero to ptr addrspace(1)), partition "part"
@floats = global { half, bfloat, float, float, double, x86_fp80, fp128, ppc_fp128 } { half 0xH3C00, bfloat 0xR3F80, float 0x7FF4000020000000, float 1.5, double 0x3FB999999999999B, x86_fp80 0xK3FFF8000000000000001, fp128 0xL00000000000000013FFF000000000000, ppc_fp128 0xM3FF00000000000000000000000000001 }
@distance = constant i32 trunc (i64 sub (i64 ptrtoint (ptr @zero to i64), i64 ptrtoint (ptr @distance to i64)) to i32)
@inner = global ptr getelementptr inbounds inrange(-4, 4) (i8, ptr @zero, i64 8), !type !3
@labels = internal constant [2 x ptr] [ptr blockaddress(@jumps, %left), ptr blockaddress(@jumps, %right)]
@llvm.used = appending global [1 x ptr] [ptr @"0"], section "llvm.metadata"

@other = weak alias i64, getelementptr (%pair, ptr @zero, i64 0, i32 1)
@chosen = ifunc void (), ptr @resolver

declare i32 @printf(ptr noundef readonly captures(none), ...) nounwind
declare i32 @personality(...)
declare !custom !3 void @passes(ptr sret(%pair) align 8, ptr byval(%packed), i8 zeroext, ptr dereferenceable(16))
declare void @exotic(<vscale x 2 x i32>, target("spirv.Image", float, 1, 2))
declare token @llvm.call.preallocated.setup(i32)
declare i1 @llvm.type.test(ptr, metadata)

define internal ptr @resolver() #1 section ".text.cold" align 16 gc "shadow-stack" {
  ret ptr null
}

define linkonce_odr fastcc i64 @arithmetic(i64 %x, double %y, <4 x i32> %v) unnamed_addr comdat($group) {
entry:
  %a = add nuw nsw i64 %x, 1
  %b = sdiv exact i64 %a, 3
  %c = or disjoint i64 %b, 8
  %d = trunc nuw i64 %c to i32
  %e = zext nneg i32 %d to i64
  %f = fmul fast double %y, 2.0
  %g = fneg nnan ninf double %f
  %h = fcmp nsz arcp ult double %g, %y
  %i = icmp samesign sle i64 %e, %x
  %"two words" = select i1 %h, i1 %i, i1 false
  %0 = freeze i1 %"two words"
  %1 = insertelement <4 x i32> %v, i32 %d, i64 0
  %2 = shufflevector <4 x i32> %1, <4 x i32> splat (i32 7), <2 x i32> <i32 5, i32 poison>
  %3 = extractelement <2 x i32> %2, i32 0
  %4 = insertvalue %packed poison, i32 %3, 1, 0
  %5 = extractvalue %packed %4, 1, 1
  %6 = call { i64, i1 } @llvm.sadd.with.overflow.i64(i64 %5, i64 %x)
  %7 = tail call reassoc contract afn double @llvm.fmuladd.f64(double %y, double %y, double %g)
  %8 = call { double, i32 } @llvm.frexp.f64.i32(double %7)
  %9 = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %1)
  switch i64 %5, label %done [ i64 0, label %again
                               i64 -1, label %done ]
again:
  %n = phi i64 [ 0, %entry ], [ %next, %again ]
  %next = sub i64 %n, 1
  br i1 %0, label %again, label %done, !llvm.loop !4
done:
  %r = phi i64 [ %x, %entry ], [ %x, %entry ], [ %next, %again ]
  ret i64 %r
}

define void @memory(ptr noalias %p, i32 %count) {
  %slot = alloca %pair, align 8
  %many = alloca i8, i32 %count, align 32
  call void @llvm.lifetime.start.p0(ptr %slot)
  %field = getelementptr inbounds nuw %pair, ptr %slot, i64 0, i32 1
  %back = getelementptr nusw i8, ptr %field, i32 -8
  %old = load atomic volatile i64, ptr %field syncscope("singlethread") acquire, align 8
  store i64 %old, ptr %p, align 1, !custom !3
  fence seq_cst
  %swap = cmpxchg weak ptr %p, i64 %old, i64 0 acq_rel monotonic, align 8
  %sum = atomicrmw volatile fadd ptr %p, float 1.0 release, align 4
  %next = va_arg ptr %many, i32
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %back, ptr %p, i64 16, i1 false)
  call void @llvm.assume(i1 true) [ "align"(ptr %p, i64 8), "nonnull"(ptr %p) ]
  call void @passes(ptr sret(%pair) %slot, ptr byval(%packed) @"0", i8 zeroext 1, ptr %p) #1
  %printed = notail call i32 (ptr, ...) @printf(ptr @text, i32 %next, double 1.0)
  %is = call i1 @llvm.type.test(ptr %p, metadata !"class")
  call void asm sideeffect alignstack inteldialect "nop", "~{memory}"()
  ret void
}

define i32 @jumps(i64 %which) {
  %at = getelementptr [2 x ptr], ptr @labels, i64 0, i64 %which
  %target = load ptr, ptr %at, align 8
  indirectbr ptr %target, [label %left, label %right]
left:
  callbr void asm "", "!i"() to label %right [label %never]
right:
  br label %out
never:
  unreachable
out:
  ret i32 2
}

define i32 @forwards(ptr %format, ...) {
  %result = musttail call i32 (ptr, ...) @printf(ptr %format, ...)
  ret i32 %result
}

define i32 @unwinds() personality ptr @personality {
  %value = invoke i32 @jumps(i64 0) to label %fine unwind label %pad
fine:
  ret i32 %value, !custom !15
pad:
  %exception = landingpad { ptr, i32 } cleanup catch ptr null filter [1 x ptr] [ptr @zero]
  resume { ptr, i32 } %exception
}

define void @described(i32 %x) !dbg !8 {
    #dbg_value(i32 %x, !11, !DIExpression(), !13)
    #dbg_value(!DIArgList(i32 %x, i32 1), !11, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus, DW_OP_stack_value), !13)
    #dbg_label(!14, !13)
  ret void, !dbg !13, !custom !15
}

attributes #0 = { "data-section"="each" }
attributes #1 = { cold alignstack=16 memory(argmem: read) "key"="value" "bare" }

!llvm.dbg.cu = !{!6}
!llvm.module.flags = !{!0, !1}
!notes = !{!2, !16}

!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = !{i32 1, !"wchar_size", i32 4}
!2 = !{ptr @zero, null, !"\00bytes\FF", %pair { i32 1, i64 2 }}
!3 = !{i64 0, !"class"}
!4 = distinct !{!4, !5}
!5 = !{!"llvm.loop.mustprogress"}
!6 = distinct !DICompileUnit(language: DW_LANG_C11, file: !7, producer: "test", isOptimized: false, runtimeVersion: 0, emissionKind: FullDebug)
!7 = !DIFile(filename: "every thing.c", directory: "/")
!8 = distinct !DISubprogram(name: "described", scope: !7, file: !7, line: 1, type: !9, flags: DIFlagPrototyped | DIFlagArtificial, spFlags: DISPFlagDefinition, unit: !6)
!9 = !DISubroutineType(types: !10)
!10 = !{null, !12}
!11 = !DILocalVariable(name: "x", arg: 1, scope: !8, file: !7, line: 1, type: !12)
!12 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!13 = !DILocation(line: 2, column: 3, scope: !8)
!14 = !DILabel(scope: !8, name: "here", file: !7, line: 2)
!15 = !{!"shared by two bodies", !5}
!16 = !GenericDINode(tag: DW_TAG_member, header: "h", operands: {!3, null})
