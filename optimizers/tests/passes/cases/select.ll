; passes: estimate select merge-blocks

define i32 @triangle(i1 %c, i32 %x) {
entry:
  br i1 %c, label %then, label %join
then:
  %more = add i32 %x, 1
  br label %join
join:
  %result = phi i32 [ %more, %then ], [ %x, %entry ]
  ret i32 %result
}

define i32 @may_fault(i1 %c, ptr %p) {
entry:
  br i1 %c, label %then, label %join
then:
  %value = load i32, ptr %p
  br label %join
join:
  %result = phi i32 [ %value, %then ], [ 0, %entry ]
  ret i32 %result
}

; expected:
; define i32 @triangle(i1 %c, i32 %x) {
; entry:
;   %more = add i32 %x, 1
;   %0 = select i1 %c, i32 %more, i32 %x
;   ret i32 %0
; }
; define i32 @may_fault(i1 %c, ptr %p) {
; entry:
;   br i1 %c, label %then, label %join
; then:
;   %value = load i32, ptr %p, align 4
;   br label %join
; join:
;   %result = phi i32 [ %value, %then ], [ 0, %entry ]
;   ret i32 %result
; }
