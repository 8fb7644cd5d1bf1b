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
;   %0 = icmp ne i64 %length, 0
;   %1 = select i1 %0, i64 %length, i64 0
;   %2 = add i64 %count, -1
;   %3 = icmp ugt i64 %count, 1
;   %4 = select i1 %3, i64 %2, i64 0
;   %5 = add i64 %4, 1
;   %6 = call i64 @llvm.umin.i64(i64 %1, i64 %5)
;   %7 = call i64 @llvm.umin.i64(i64 %6, i64 281474976710656)
;   %8 = and i64 %7, -4
;   %9 = icmp ne i64 %8, 0
;   br i1 %9, label %10, label %loop
; 10:
;   %11 = phi i64 [ 0, %entry ], [ %32, %10 ]
;   %12 = phi i64 [ 0, %entry ], [ %31, %10 ]
;   %13 = phi i64 [ 0, %entry ], [ %30, %10 ]
;   %14 = shl i64 %12, 3
;   %15 = getelementptr i8, ptr %bytes, i64 %14
;   %16 = load i64, ptr %15, align 8
;   %17 = mul i64 %13, 31
;   %18 = xor i64 %17, %16
;   %19 = getelementptr i8, ptr %15, i64 8
;   %20 = load i64, ptr %19, align 8
;   %21 = mul i64 %18, 31
;   %22 = xor i64 %21, %20
;   %23 = getelementptr i8, ptr %15, i64 16
;   %24 = load i64, ptr %23, align 8
;   %25 = mul i64 %22, 31
;   %26 = xor i64 %25, %24
;   %27 = getelementptr i8, ptr %15, i64 24
;   %28 = load i64, ptr %27, align 8
;   %29 = mul i64 %26, 31
;   %30 = xor i64 %29, %28
;   %31 = add i64 %12, 4
;   %32 = add i64 %11, 4
;   %33 = icmp ne i64 %32, %8
;   br i1 %33, label %10, label %34
; 34:
;   %35 = icmp ult i64 %8, %count
;   %36 = icmp eq i64 %8, 0
;   %37 = or i1 %35, %36
;   %38 = freeze i64 %30
;   br i1 %37, label %loop, label %done
; loop:
;   %i = phi i64 [ 0, %entry ], [ %next, %inside ], [ %8, %34 ]
;   %hash = phi i64 [ 0, %entry ], [ %mixed, %inside ], [ %30, %34 ]
;   %is_inside = icmp ult i64 %i, %length
;   br i1 %is_inside, label %inside, label %outside
; inside:
;   %39 = shl i64 %i, 3
;   %40 = getelementptr i8, ptr %bytes, i64 %39
;   %word = load i64, ptr %40, align 8
;   %scaled = mul i64 %hash, 31
;   %mixed = xor i64 %scaled, %word
;   %next = add i64 %i, 1
;   %goes_on = icmp ult i64 %next, %count
;   br i1 %goes_on, label %loop, label %done
; done:
;   %41 = phi i64 [ %mixed, %inside ], [ %38, %34 ]
;   ret i64 %41
; outside:
;   ret i64 -1
; }
