; passes: promote simplify dead-code

declare void @use(ptr)

; %unused is assigned in the loop but never read, so it gets no phi.
define i32 @counter(i32 %n) {
entry:
  %i = alloca i32
  %unused = alloca i32
  store i32 0, ptr %i
  br label %loop
loop:
  %old = load i32, ptr %i
  %new = add i32 %old, 1
  store i32 %new, ptr %i
  store i32 %new, ptr %unused
  %again = icmp slt i32 %new, %n
  br i1 %again, label %loop, label %done
done:
  %result = load i32, ptr %i
  ret i32 %result
}

define { i64, i64 } @copied_pair(ptr %from) {
  %a = alloca { i64, i64 }
  %b = alloca { i64, i64 }
  call void @llvm.memcpy.p0.p0.i64(ptr %a, ptr align 8 %from, i64 16, i1 false)
  %tag = getelementptr { i64, i64 }, ptr %a, i32 0, i32 1
  store i64 3, ptr %tag
  call void @llvm.memcpy.p0.p0.i64(ptr %b, ptr %a, i64 16, i1 false)
  %pair = load { i64, i64 }, ptr %b
  ret { i64, i64 } %pair
}

define i32 @union(double %x) {
  %u = alloca double
  store double %x, ptr %u
  %address = getelementptr i8, ptr %u, i64 4
  %high = load i32, ptr %address
  ret i32 %high
}

define i32 @stays_in_memory(i64 %index) {
  %escapes = alloca i32
  %volatile = alloca i32
  %indexed = alloca [2 x i32]
  call void @use(ptr %escapes)
  store volatile i32 1, ptr %volatile
  %element = getelementptr i32, ptr %indexed, i64 %index
  %value = load i32, ptr %element
  ret i32 %value
}

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

; expected:
; define i32 @counter(i32 %n) {
; entry:
;   br label %loop
; loop:
;   %0 = phi i32 [ 0, %entry ], [ %new, %loop ]
;   %new = add i32 %0, 1
;   %again = icmp slt i32 %new, %n
;   br i1 %again, label %loop, label %done
; done:
;   ret i32 %new
; }
; define { i64, i64 } @copied_pair(ptr %from) {
;   %1 = load i64, ptr %from, align 8
;   %2 = insertvalue { i64, i64 } poison, i64 %1, 0
;   %3 = insertvalue { i64, i64 } %2, i64 3, 1
;   ret { i64, i64 } %3
; }
; define i32 @union(double %x) {
;   %1 = bitcast double %x to i64
;   %2 = lshr i64 %1, 32
;   %3 = trunc i64 %2 to i32
;   ret i32 %3
; }
; define i32 @stays_in_memory(i64 %index) {
;   %escapes = alloca i32, align 4
;   %volatile = alloca i32, align 4
;   %indexed = alloca [2 x i32], align 4
;   call void @use(ptr %escapes)
;   store volatile i32 1, ptr %volatile, align 4
;   %1 = shl i64 %index, 2
;   %2 = getelementptr i8, ptr %indexed, i64 %1
;   %value = load i32, ptr %2, align 4
;   ret i32 %value
; }
