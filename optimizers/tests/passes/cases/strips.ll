; passes: strips

; The prefix does the iterations that pass the bounds check, and so leaves it out.
define i64 @checked_hash(ptr %bytes, i64 %length, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %inside]
  %hash = phi i64 [0, %entry], [%mixed, %inside]
  %is_inside = icmp ult i64 %i, %length
  br i1 %is_inside, label %inside, label %outside
inside:
  %at = getelementptr i64, ptr %bytes, i64 %i
  %word = load i64, ptr %at
  %scaled = mul i64 %hash, 31
  %mixed = xor i64 %scaled, %word
  %next = add i64 %i, 1
  %goes_on = icmp ult i64 %next, %count
  br i1 %goes_on, label %loop, label %done
outside:
  ret i64 -1
done:
  ret i64 %mixed
}

; expected:
; define i64 @checked_hash(ptr %bytes, i64 %length, i64 %count) {
; entry:
;   %0 = add i64 %count, -1
;   %1 = icmp ugt i64 %count, 1
;   %2 = select i1 %1, i64 %0, i64 0
;   %3 = add i64 %2, 1
;   %4 = call i64 @llvm.umin.i64(i64 %length, i64 %3)
;   %5 = call i64 @llvm.umin.i64(i64 %4, i64 281474976710656)
;   %6 = and i64 %5, -4
;   %7 = icmp ne i64 %6, 0
;   br i1 %7, label %8, label %loop
; 8:
;   %9 = phi i64 [ 0, %entry ], [ %30, %8 ]
;   %10 = phi i64 [ 0, %entry ], [ %29, %8 ]
;   %11 = phi i64 [ 0, %entry ], [ %28, %8 ]
;   %12 = shl i64 %10, 3
;   %13 = getelementptr i8, ptr %bytes, i64 %12
;   %14 = load i64, ptr %13, align 8
;   %15 = mul i64 %11, 31
;   %16 = xor i64 %15, %14
;   %17 = getelementptr i8, ptr %13, i64 8
;   %18 = load i64, ptr %17, align 8
;   %19 = mul i64 %16, 31
;   %20 = xor i64 %19, %18
;   %21 = getelementptr i8, ptr %13, i64 16
;   %22 = load i64, ptr %21, align 8
;   %23 = mul i64 %20, 31
;   %24 = xor i64 %23, %22
;   %25 = getelementptr i8, ptr %13, i64 24
;   %26 = load i64, ptr %25, align 8
;   %27 = mul i64 %24, 31
;   %28 = xor i64 %27, %26
;   %29 = add i64 %10, 4
;   %30 = add i64 %9, 4
;   %31 = icmp ne i64 %30, %6
;   br i1 %31, label %8, label %32
; 32:
;   %33 = icmp ult i64 %6, %count
;   %34 = icmp eq i64 %6, 0
;   %35 = or i1 %33, %34
;   %36 = freeze i64 %28
;   br i1 %35, label %loop, label %done
; loop:
;   %i = phi i64 [ 0, %entry ], [ %next, %inside ], [ %6, %32 ]
;   %hash = phi i64 [ 0, %entry ], [ %mixed, %inside ], [ %28, %32 ]
;   %is_inside = icmp ult i64 %i, %length
;   br i1 %is_inside, label %inside, label %outside
; inside:
;   %37 = shl i64 %i, 3
;   %38 = getelementptr i8, ptr %bytes, i64 %37
;   %word = load i64, ptr %38, align 8
;   %scaled = mul i64 %hash, 31
;   %mixed = xor i64 %scaled, %word
;   %next = add i64 %i, 1
;   %goes_on = icmp ult i64 %next, %count
;   br i1 %goes_on, label %loop, label %done
; done:
;   %39 = phi i64 [ %mixed, %inside ], [ %36, %32 ]
;   ret i64 %39
; outside:
;   ret i64 -1
; }
