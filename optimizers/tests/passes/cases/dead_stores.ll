; passes: dead-stores

declare void @_unknown(ptr)
declare i32 @_pure(ptr byval(i32)) memory(none) nounwind willreturn

define void @overwritten_on_both_paths(i1 %c, ptr %p) {
entry:
  store i32 1, ptr %p
  br i1 %c, label %narrow, label %wide
narrow:
  store i32 2, ptr %p
  ret void
wide:
  store i64 3, ptr %p
  ret void
}

define void @partly_overwritten_or_not_at_all(i1 %c, ptr %p, ptr %q) {
entry:
  store i64 1, ptr %p
  store i32 2, ptr %p
  store i32 3, ptr %q
  br i1 %c, label %again, label %done
again:
  store i32 4, ptr %q
  br label %done
done:
  ret void
}

define i32 @seen_meanwhile(ptr %p, ptr %q, i32 %divisor) {
  store i32 1, ptr %p
  %alias = load i32, ptr %q
  store i32 2, ptr %p
  call void @_unknown(ptr null)
  store i32 3, ptr %p
  %may_fault = udiv i32 %alias, %divisor
  store i32 4, ptr %p
  store volatile i32 5, ptr %q
  store i32 6, ptr %q
  ret i32 %may_fault
}

define void @local_that_ends(ptr %out) {
  %local = alloca i32
  store i32 1, ptr %local
  %copied = call i32 @_pure(ptr byval(i32) %local)
  store i32 2, ptr %local
  call void @llvm.memcpy.p0.p0.i64(ptr %out, ptr %local, i64 4, i1 false)
  store i32 3, ptr %local
  ret void
}

define void @read_in_the_next_round(ptr %p) {
entry:
  %local = alloca i1
  store i1 false, ptr %local
  br label %loop
loop:
  %at = phi ptr [ %p, %entry ], [ %next, %again ]
  store i8 0, ptr %at
  %done = load volatile i1, ptr %local
  br i1 %done, label %exit, label %again
again:
  store i1 true, ptr %local
  store i8 1, ptr %at
  %next = getelementptr i8, ptr %at, i64 1
  br label %loop
exit:
  ret void
}

define void @a_new_local_in_each_round(ptr %list, i1 %done) {
entry:
  br label %loop
loop:
  %previous = phi ptr [ null, %entry ], [ %node, %again ]
  %node = alloca ptr
  store ptr null, ptr %node
  br i1 %done, label %exit, label %again
again:
  store ptr %previous, ptr %node
  br label %loop
exit:
  call void @_unknown(ptr %previous)
  ret void
}

; expected:
; define void @overwritten_on_both_paths(i1 %c, ptr %p) {
; entry:
;   br i1 %c, label %narrow, label %wide
; narrow:
;   store i32 2, ptr %p, align 4
;   ret void
; wide:
;   store i64 3, ptr %p, align 8
;   ret void
; }
; define void @partly_overwritten_or_not_at_all(i1 %c, ptr %p, ptr %q) {
; entry:
;   store i64 1, ptr %p, align 8
;   store i32 2, ptr %p, align 4
;   store i32 3, ptr %q, align 4
;   br i1 %c, label %again, label %done
; again:
;   store i32 4, ptr %q, align 4
;   br label %done
; done:
;   ret void
; }
; define i32 @seen_meanwhile(ptr %p, ptr %q, i32 %divisor) {
;   store i32 1, ptr %p, align 4
;   %alias = load i32, ptr %q, align 4
;   store i32 2, ptr %p, align 4
;   call void @_unknown(ptr null)
;   store i32 3, ptr %p, align 4
;   %may_fault = udiv i32 %alias, %divisor
;   store i32 4, ptr %p, align 4
;   store volatile i32 5, ptr %q, align 4
;   store i32 6, ptr %q, align 4
;   ret i32 %may_fault
; }
; define void @local_that_ends(ptr %out) {
;   %local = alloca i32, align 4
;   store i32 1, ptr %local, align 4
;   %copied = call i32 @_pure(ptr byval(i32) %local)
;   store i32 2, ptr %local, align 4
;   call void @llvm.memcpy.p0.p0.i64(ptr %out, ptr %local, i64 4, i1 false)
;   ret void
; }
; define void @read_in_the_next_round(ptr %p) {
; entry:
;   %local = alloca i1, align 1
;   store i1 false, ptr %local, align 1
;   br label %loop
; loop:
;   %at = phi ptr [ %p, %entry ], [ %next, %again ]
;   store i8 0, ptr %at, align 1
;   %done = load volatile i1, ptr %local, align 1
;   br i1 %done, label %exit, label %again
; exit:
;   ret void
; again:
;   store i1 true, ptr %local, align 1
;   store i8 1, ptr %at, align 1
;   %next = getelementptr i8, ptr %at, i64 1
;   br label %loop
; }
; define void @a_new_local_in_each_round(ptr %list, i1 %done) {
; entry:
;   br label %loop
; loop:
;   %previous = phi ptr [ null, %entry ], [ %node, %again ]
;   %node = alloca ptr, align 8
;   store ptr null, ptr %node, align 8
;   br i1 %done, label %exit, label %again
; exit:
;   call void @_unknown(ptr %previous)
;   ret void
; again:
;   store ptr %previous, ptr %node, align 8
;   br label %loop
; }
