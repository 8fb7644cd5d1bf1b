; A function with full debug information, into which another is inlined.
; After a change: llvm-as-22 debug.ll
source_filename = "twice.c"
define i32 @twice(i32 %x) !dbg !3 {
    #dbg_value(i32 %x, !6, !DIExpression(), !8)
  %sum = add i32 %x, %x, !dbg !9
    #dbg_value(!DIArgList(i32 %sum, i32 1), !6, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus, DW_OP_stack_value), !8)
  %same = or i32 %sum, 0, !dbg !9
  ret i32 %same, !dbg !8
}

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}

!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, producer: "by hand", isOptimized: true, runtimeVersion: 0, emissionKind: FullDebug)
!1 = !DIFile(filename: "twice.c", directory: "/src")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "twice", scope: !1, file: !1, line: 4, type: !4, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition, unit: !0, templateParams: !12)
!4 = !DISubroutineType(types: !5)
!5 = !{!7, !7}
!6 = !DILocalVariable(name: "x", arg: 1, scope: !3, file: !1, line: 4, type: !7)
!7 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!8 = !DILocation(line: 5, column: 3, scope: !3)
!9 = !DILocation(line: 2, column: 12, scope: !10, inlinedAt: !8)
!10 = distinct !DILexicalBlock(scope: !11, file: !1, line: 2, column: 1)
!11 = distinct !DISubprogram(name: "add", scope: !1, file: !1, line: 1, type: !4, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition, unit: !0)
!12 = !{!13, !14}
!13 = !DITemplateValueParameter(name: "N", type: !7, value: i32 -1)
!14 = !DITemplateValueParameter(tag: DW_TAG_GNU_template_template_param, name: "T", value: !"box")
