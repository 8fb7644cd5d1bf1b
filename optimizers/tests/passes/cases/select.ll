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

define ptr @step_down_a_tree(i1 %c, ptr %node) {
entry:
  br i1 %c, label %left, label %right
left:
  %smaller = load ptr, ptr %node
  br label %join
right:
  %field = getelementptr i8, ptr %node, i64 8
  %larger = load ptr, ptr %field
  br label %join
join:
  %next = phi ptr [ %smaller, %left ], [ %larger, %right ]
  ret ptr %next
}

define i32 @one_load_has_another_use(i1 %c, ptr %p, ptr %q) {
entry:
  br i1 %c, label %left, label %right
left:
  %one = load i32, ptr %p
  br label %join
right:
  %other = load i32, ptr %q
  br label %join
join:
  %either = phi i32 [ %one, %left ], [ %other, %right ]
  %only_left = phi i32 [ %one, %left ], [ 0, %right ]
  %sum = add i32 %either, %only_left
  ret i32 %sum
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
; define ptr @step_down_a_tree(i1 %c, ptr %node) {
; entry:
;   %field = getelementptr i8, ptr %node, i64 8
;   %0 = select i1 %c, ptr %node, ptr %field
;   %1 = load ptr, ptr %0, align 8
;   ret ptr %1
; }
; define i32 @one_load_has_another_use(i1 %c, ptr %p, ptr %q) {
; entry:
;   br i1 %c, label %left, label %right
; left:
;   %one = load i32, ptr %p, align 4
;   br label %join
; right:
;   %other = load i32, ptr %q, align 4
;   br label %join
; join:
;   %either = phi i32 [ %one, %left ], [ %other, %right ]
;   %only_left = phi i32 [ %one, %left ], [ 0, %right ]
;   %sum = add i32 %either, %only_left
;   ret i32 %sum
; }
