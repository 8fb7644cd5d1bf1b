; passes: simplify number tidy

declare void @unknown()

define i32 @flags_meet(i32 %a, i32 %b) {
  %one = add nsw i32 %a, %b
  %other = add i32 %b, %a
  %product = mul i32 %one, %other
  ret i32 %product
}

define i32 @by_type(ptr %int, ptr %long) {
  store i32 1, ptr %int, !tbaa !3
  store i64 2, ptr %long, !tbaa !5
  %known = load i32, ptr %int, !tbaa !3
  store i8 3, ptr %long, !tbaa !6
  %again = load i32, ptr %int, !tbaa !3
  %sum = add i32 %known, %again
  ret i32 %sum
}

define i32 @across_a_call(ptr noalias %own, ptr %shared) {
  store i32 1, ptr %own
  store i32 2, ptr %shared
  call void @unknown()
  %known = load i32, ptr %own
  %again = load i32, ptr %shared
  %sum = add i32 %known, %again
  ret i32 %sum
}

define i32 @sacred(ptr %p, ptr %flag) {
  %before = load i32, ptr %p
  %acquired = load atomic i32, ptr %flag acquire, align 4
  %after = load i32, ptr %p
  %volatile = load volatile i32, ptr %p
  %sum = add i32 %before, %after
  %total = add i32 %sum, %volatile
  ret i32 %total
}

define void @around_a_loop(ptr %count) {
entry:
  store i32 0, ptr %count
  br label %loop
loop:
  %old = load i32, ptr %count
  %new = add i32 %old, 1
  store i32 %new, ptr %count
  %again = icmp ult i32 %new, 100
  br i1 %again, label %loop, label %done
done:
  ret void
}

define i1 @decided(i32 %x) {
entry:
  %large = icmp sgt i32 %x, 10
  br i1 %large, label %yes, label %no
yes:
  %zero = icmp eq i32 %x, 0
  ret i1 %zero
no:
  %unknown = icmp ult i32 %x, 11
  ret i1 %unknown
}

!0 = !{!"root"}
!1 = !{!"char", !0, i64 0}
!2 = !{!"int", !1, i64 0}
!3 = !{!2, !2, i64 0}
!4 = !{!"long", !1, i64 0}
!5 = !{!4, !4, i64 0}
!6 = !{!1, !1, i64 0}

declare ptr @_constant() nounwind willreturn memory(none)
declare ptr @_reading() nounwind willreturn memory(read)

define void @pure_calls(ptr %p) {
  %a = call ptr @_constant()
  %b = call ptr @_reading()
  store ptr %a, ptr %b
  %c = call ptr @_constant()
  %d = call ptr @_reading()
  store ptr %c, ptr %d
  ret void
}

; expected:
; define i32 @flags_meet(i32 %a, i32 %b) {
;   %one = add i32 %a, %b
;   %product = mul i32 %one, %one
;   ret i32 %product
; }
; define i32 @by_type(ptr %int, ptr %long) {
;   store i32 1, ptr %int, align 4, !tbaa !0
;   store i64 2, ptr %long, align 8, !tbaa !1
;   store i8 3, ptr %long, align 1, !tbaa !2
;   %again = load i32, ptr %int, align 4, !tbaa !0
;   %sum = add i32 %again, 1
;   ret i32 %sum
; }
; define i32 @across_a_call(ptr noalias %own, ptr %shared) {
;   store i32 1, ptr %own, align 4
;   store i32 2, ptr %shared, align 4
;   call void @unknown()
;   %again = load i32, ptr %shared, align 4
;   %sum = add i32 %again, 1
;   ret i32 %sum
; }
; define i32 @sacred(ptr %p, ptr %flag) {
;   %before = load i32, ptr %p, align 4
;   %acquired = load atomic i32, ptr %flag acquire, align 4
;   %after = load i32, ptr %p, align 4
;   %volatile = load volatile i32, ptr %p, align 4
;   %sum = add i32 %before, %after
;   %total = add i32 %sum, %volatile
;   ret i32 %total
; }
; define void @around_a_loop(ptr %count) {
; entry:
;   store i32 0, ptr %count, align 4
;   br label %loop
; loop:
;   %0 = phi i32 [ 0, %entry ], [ %new, %loop ]
;   %new = add i32 %0, 1
;   store i32 %new, ptr %count, align 4
;   %again = icmp ult i32 %new, 100
;   br i1 %again, label %loop, label %done
; done:
;   ret void
; }
; define i1 @decided(i32 %x) {
; entry:
;   %large = icmp sgt i32 %x, 10
;   br i1 %large, label %yes, label %no
; yes:
;   ret i1 false
; no:
;   %unknown = icmp ult i32 %x, 11
;   ret i1 %unknown
; }
; define void @pure_calls(ptr %p) {
;   %a = call ptr @_constant()
;   %b = call ptr @_reading()
;   store ptr %a, ptr %b, align 8
;   %d = call ptr @_reading()
;   store ptr %a, ptr %d, align 8
;   ret void
; }
