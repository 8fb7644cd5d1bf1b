; passes: vectorize

; The arrays may overlap, so their distance is checked first. The sum needs only lanes of 8 bits.
define void @add_bytes(ptr %from, ptr %to) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %source = getelementptr i8, ptr %from, i64 %i
  %target = getelementptr i8, ptr %to, i64 %i
  %byte = load i8, ptr %source
  %wide = zext i8 %byte to i32
  %sum = add i32 %wide, 7
  %narrow = trunc i32 %sum to i8
  store i8 %narrow, ptr %target
  %next = add i64 %i, 1
  %goes_on = icmp ult i64 %next, 1024
  br i1 %goes_on, label %loop, label %done
done:
  ret void
}

; Each iteration reads what the one before wrote.
define void @smear(ptr %bytes) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %next = add i64 %i, 1
  %source = getelementptr i8, ptr %bytes, i64 %i
  %target = getelementptr i8, ptr %bytes, i64 %next
  %byte = load i8, ptr %source
  store i8 %byte, ptr %target
  %goes_on = icmp ult i64 %next, 1024
  br i1 %goes_on, label %loop, label %done
done:
  ret void
}

; expected:
; define void @add_bytes(ptr %from, ptr %to) {
; entry:
;   %0 = ptrtoint ptr %from to i64
;   %1 = ptrtoint ptr %to to i64
;   %2 = sub i64 %1, %0
;   %3 = add i64 %2, -1
;   %4 = icmp ugt i64 %3, 14
;   br i1 %4, label %5, label %loop
; 5:
;   %6 = phi i64 [ 0, %entry ], [ %23, %5 ]
;   %7 = getelementptr i8, ptr %from, i64 %6
;   %8 = load <16 x i8>, ptr %7, align 1
;   %9 = add <16 x i8> %8, splat (i8 7)
;   %10 = getelementptr i8, ptr %to, i64 %6
;   store <16 x i8> %9, ptr %10, align 1
;   %11 = getelementptr i8, ptr %7, i64 16
;   %12 = load <16 x i8>, ptr %11, align 1
;   %13 = add <16 x i8> %12, splat (i8 7)
;   %14 = getelementptr i8, ptr %10, i64 16
;   store <16 x i8> %13, ptr %14, align 1
;   %15 = getelementptr i8, ptr %7, i64 32
;   %16 = load <16 x i8>, ptr %15, align 1
;   %17 = add <16 x i8> %16, splat (i8 7)
;   %18 = getelementptr i8, ptr %10, i64 32
;   store <16 x i8> %17, ptr %18, align 1
;   %19 = getelementptr i8, ptr %7, i64 48
;   %20 = load <16 x i8>, ptr %19, align 1
;   %21 = add <16 x i8> %20, splat (i8 7)
;   %22 = getelementptr i8, ptr %10, i64 48
;   store <16 x i8> %21, ptr %22, align 1
;   %23 = add i64 %6, 64
;   %24 = icmp ne i64 %23, 1024
;   br i1 %24, label %5, label %done
; loop:
;   %i = phi i64 [ %next, %loop ], [ 0, %entry ]
;   %source = getelementptr i8, ptr %from, i64 %i
;   %target = getelementptr i8, ptr %to, i64 %i
;   %byte = load i8, ptr %source, align 1
;   %wide = zext i8 %byte to i32
;   %sum = add i32 %wide, 7
;   %narrow = trunc i32 %sum to i8
;   store i8 %narrow, ptr %target, align 1
;   %next = add i64 %i, 1
;   %goes_on = icmp ult i64 %next, 1024
;   br i1 %goes_on, label %loop, label %done
; done:
;   ret void
; }
; define void @smear(ptr %bytes) {
; entry:
;   br label %loop
; loop:
;   %i = phi i64 [ 0, %entry ], [ %next, %loop ]
;   %next = add i64 %i, 1
;   %source = getelementptr i8, ptr %bytes, i64 %i
;   %target = getelementptr i8, ptr %bytes, i64 %next
;   %byte = load i8, ptr %source, align 1
;   store i8 %byte, ptr %target, align 1
;   %goes_on = icmp ult i64 %next, 1024
;   br i1 %goes_on, label %loop, label %done
; done:
;   ret void
; }
