; passes: estimate hoist number select sink
; What stays true of an instruction that is moved, speculated or merged.

define i32 @only_a_certain_load_keeps_its_type(ptr dereferenceable(8) %p, ptr %tags, i64 %n) {
entry:
  %second = getelementptr i8, ptr %p, i64 4
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %latch]
  %certain = load i32, ptr %p, !tbaa !0, !noundef !3, !unknown !3
  %place = getelementptr i8, ptr %tags, i64 %i
  %is_int = load i1, ptr %place
  br i1 %is_int, label %int, label %latch
int:
  %speculated = load i32, ptr %second, !tbaa !0, !invariant.load !3, !noundef !3, !range !4
  %quotient = sdiv i32 %certain, %speculated
  br label %latch
latch:
  %value = phi i32 [%quotient, %int], [%certain, %loop]
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret i32 %value
}

define i32 @a_merged_load_keeps_only_the_range_of_both(ptr %p) {
  %first = load i32, ptr %p, !tbaa !0, !range !4
  %second = load i32, ptr %p
  ret i32 %second
}

define i32 @scopes_go_with_their_declaration(ptr %p, ptr %q) {
  call void @llvm.experimental.noalias.scope.decl(metadata !5)
  store i32 0, ptr %q, !noalias !5
  %value = load i32, ptr %p, !alias.scope !5, !tbaa !0
  ret i32 %value
}

declare void @llvm.experimental.noalias.scope.decl(metadata)
declare ptr @pure(ptr) nounwind willreturn memory(none)
declare i32 @by_value(ptr byval(i32)) nounwind willreturn memory(none)

define ptr @a_merged_call_keeps_only_the_promises_of_both(ptr %p) {
  %first = call nonnull align 8 ptr @pure(ptr nonnull %p)
  %second = call align 8 ptr @pure(ptr %p)
  ret ptr %second
}

define i32 @a_call_reads_what_it_copies(ptr %p) {
  %first = call i32 @by_value(ptr byval(i32) %p)
  store i32 %first, ptr %p
  %second = call i32 @by_value(ptr byval(i32) %p)
  ret i32 %second
}

!0 = !{!1, !1, i64 0}
!1 = !{!"int", !2, i64 0}
!2 = !{!"root"}
!3 = !{}
!4 = !{i32 1, i32 9}
!5 = !{!6}
!6 = distinct !{!6, !7}
!7 = distinct !{!7}

; expected:
; define i32 @only_a_certain_load_keeps_its_type(ptr dereferenceable(8) %p, ptr %tags, i64 %n) {
; entry:
;   %second = getelementptr i8, ptr %p, i64 4
;   %certain = load i32, ptr %p, align 4, !noundef !0, !tbaa !1
;   %speculated = load i32, ptr %second, align 4, !range !2
;   br label %loop
; loop:
;   %i = phi i64 [ 0, %entry ], [ %next, %latch ]
;   %place = getelementptr i8, ptr %tags, i64 %i
;   %is_int = load i1, ptr %place, align 1
;   br i1 %is_int, label %int, label %latch
; int:
;   %quotient = sdiv i32 %certain, %speculated
;   br label %latch
; latch:
;   %value = phi i32 [ %quotient, %int ], [ %certain, %loop ]
;   %next = add i64 %i, 1
;   %again = icmp ult i64 %next, %n
;   br i1 %again, label %loop, label %done
; done:
;   ret i32 %value
; }
; define i32 @a_merged_load_keeps_only_the_range_of_both(ptr %p) {
;   %first = load i32, ptr %p, align 4, !tbaa !0
;   ret i32 %first
; }
; define i32 @scopes_go_with_their_declaration(ptr %p, ptr %q) {
;   call void @llvm.experimental.noalias.scope.decl(metadata !0)
;   store i32 0, ptr %q, align 4
;   %value = load i32, ptr %p, align 4, !tbaa !1
;   ret i32 %value
; }
; define ptr @a_merged_call_keeps_only_the_promises_of_both(ptr %p) {
;   %first = call align 8 ptr @pure(ptr %p)
;   ret ptr %first
; }
; define i32 @a_call_reads_what_it_copies(ptr %p) {
;   %first = call i32 @by_value(ptr byval(i32) %p)
;   store i32 %first, ptr %p, align 4
;   %second = call i32 @by_value(ptr byval(i32) %p)
;   ret i32 %second
; }
