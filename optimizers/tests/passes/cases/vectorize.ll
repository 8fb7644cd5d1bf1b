; passes: tidy vectorize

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

; Both fields get the same operation, so they stay side by side.
define void @scale_pairs(ptr noalias %pairs, float %by) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %left = getelementptr [2 x float], ptr %pairs, i64 %i, i64 0
  %right = getelementptr [2 x float], ptr %pairs, i64 %i, i64 1
  %x = load float, ptr %left
  %y = load float, ptr %right
  %scaled_x = fmul float %x, %by
  %scaled_y = fmul float %y, 2.0
  store float %scaled_x, ptr %left
  store float %scaled_y, ptr %right
  %next = add i64 %i, 1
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
;   %0 = getelementptr i8, ptr %bytes, i64 %i
;   %1 = getelementptr i8, ptr %0, i64 1
;   %byte = load i8, ptr %source, align 1
;   store i8 %byte, ptr %1, align 1
;   %goes_on = icmp ult i64 %next, 1024
;   br i1 %goes_on, label %loop, label %done
; done:
;   ret void
; }
; define void @scale_pairs(ptr noalias %pairs, float %by) {
; entry:
;   %0 = insertelement <2 x float> poison, float %by, i32 0
;   %1 = shufflevector <2 x float> %0, <2 x float> poison, <2 x i32> zeroinitializer
;   %2 = shufflevector <2 x float> %1, <2 x float> splat (float 2.000000e+00), <4 x i32> <i32 0, i32 2, i32 1, i32 3>
;   br label %3
; 3:
;   %4 = phi i64 [ 0, %entry ], [ %18, %3 ]
;   %5 = shl i64 %4, 3
;   %6 = getelementptr i8, ptr %pairs, i64 %5
;   %7 = load <4 x float>, ptr %6, align 1
;   %8 = fmul <4 x float> %7, %2
;   store <4 x float> %8, ptr %6, align 1
;   %9 = getelementptr i8, ptr %6, i64 16
;   %10 = load <4 x float>, ptr %9, align 1
;   %11 = fmul <4 x float> %10, %2
;   store <4 x float> %11, ptr %9, align 1
;   %12 = getelementptr i8, ptr %6, i64 32
;   %13 = load <4 x float>, ptr %12, align 1
;   %14 = fmul <4 x float> %13, %2
;   store <4 x float> %14, ptr %12, align 1
;   %15 = getelementptr i8, ptr %6, i64 48
;   %16 = load <4 x float>, ptr %15, align 1
;   %17 = fmul <4 x float> %16, %2
;   store <4 x float> %17, ptr %15, align 1
;   %18 = add i64 %4, 8
;   %19 = icmp ne i64 %18, 1024
;   br i1 %19, label %3, label %20
; 20:
;   ret void
; }
