; passes: unroll tidy

; The array becomes values once its indices are constants.
define i32 @squares(i32 %x) {
entry:
  %table = alloca [3 x i32]
  br label %fill
fill:
  %i = phi i32 [ 0, %entry ], [ %next, %fill ]
  %place = getelementptr i32, ptr %table, i32 %i
  %sum = add i32 %x, %i
  store i32 %sum, ptr %place
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 3
  br i1 %goes_on, label %fill, label %done
done:
  %last = getelementptr i32, ptr %table, i32 2
  %result = load i32, ptr %last
  ret i32 %result
}

define void @too_long(ptr %p) {
entry:
  br label %again
again:
  %i = phi i32 [ 0, %entry ], [ %next, %again ]
  store volatile i32 %i, ptr %p
  %next = add i32 %i, 1
  %is_done = icmp eq i32 %next, 1000
  br i1 %is_done, label %done, label %again
done:
  ret void
}

; expected:
; define i32 @squares(i32 %x) {
; entry:
;   %0 = add i32 %x, 2
;   ret i32 %0
; }
; define void @too_long(ptr %p) {
; entry:
;   br label %again
; again:
;   %i = phi i32 [ 0, %entry ], [ %next, %again ]
;   store volatile i32 %i, ptr %p, align 4
;   %next = add i32 %i, 1
;   %is_done = icmp eq i32 %next, 1000
;   br i1 %is_done, label %done, label %again
; done:
;   ret void
; }
