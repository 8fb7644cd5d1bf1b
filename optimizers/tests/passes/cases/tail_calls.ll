; passes: tail-calls

define i64 @greatest_divisor(i64 %a, i64 %b) {
entry:
  %is_done = icmp eq i64 %b, 0
  br i1 %is_done, label %done, label %more
more:
  %rest = urem i64 %a, %b
  %result = call i64 @greatest_divisor(i64 %b, i64 %rest)
  ret i64 %result
done:
  ret i64 %a
}

; The callee reads the caller's local, so each call needs a frame of its own.
define i64 @lends_a_local(ptr %outer) {
entry:
  %own = alloca i64
  store i64 5, ptr %own
  %left = load i64, ptr %outer
  %is_done = icmp eq i64 %left, 5
  br i1 %is_done, label %done, label %more
more:
  %result = call i64 @lends_a_local(ptr %own)
  ret i64 %result
done:
  ret i64 %left
}

; expected:
; define i64 @greatest_divisor(i64 %a, i64 %b) {
; entry:
;   br label %0
; 0:
;   %1 = phi i64 [ %a, %entry ], [ %2, %more ]
;   %2 = phi i64 [ %b, %entry ], [ %rest, %more ]
;   %is_done = icmp eq i64 %2, 0
;   br i1 %is_done, label %done, label %more
; done:
;   ret i64 %1
; more:
;   %rest = urem i64 %1, %2
;   br label %0
; }
; define i64 @lends_a_local(ptr %outer) {
; entry:
;   %own = alloca i64, align 8
;   store i64 5, ptr %own, align 8
;   %left = load i64, ptr %outer, align 8
;   %is_done = icmp eq i64 %left, 5
;   br i1 %is_done, label %done, label %more
; done:
;   ret i64 %left
; more:
;   %result = call i64 @lends_a_local(ptr %own)
;   ret i64 %result
; }
