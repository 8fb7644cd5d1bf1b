; passes: tidy narrow dead-code

declare {i8, i64} @llvm.x86.subborrow.64(i8, i64, i64)

define i1 @carries_a_word(ptr %limbs, ptr %end, i64 %factor) {
entry:
  %wide_factor = zext i64 %factor to i128
  br label %loop
loop:
  %at = phi ptr [%limbs, %entry], [%next, %loop]
  %carry = phi i128 [0, %entry], [%high, %loop]
  %limb = load i64, ptr %at
  %wide = zext i64 %limb to i128
  %product = mul i128 %wide, %wide_factor
  %sum = add i128 %carry, %product
  %low = trunc i128 %sum to i64
  store i64 %low, ptr %at
  %high = lshr i128 %sum, 64
  %next = getelementptr i8, ptr %at, i64 8
  %again = icmp ne ptr %next, %end
  br i1 %again, label %loop, label %done
done:
  %overflows = icmp ne i128 %high, 0
  ret i1 %overflows
}

define i128 @carries_more(i128 %start, i1 %again) {
entry:
  br label %loop
loop:
  %carry = phi i128 [0, %entry], [%other, %loop]
  %other = phi i128 [1, %entry], [%high, %loop]
  %sum = add i128 %carry, %start
  %high = lshr i128 %sum, 63
  br i1 %again, label %loop, label %done
done:
  ret i128 %sum
}

define i8 @borrows(ptr %limbs, i64 %a, i64 %b, i1 %again) {
entry:
  br label %loop
loop:
  %borrow = phi i8 [0, %entry], [%last, %loop]
  %first = call {i8, i64} @llvm.x86.subborrow.64(i8 %borrow, i64 %a, i64 %b)
  %middle = extractvalue {i8, i64} %first, 0
  %second = call {i8, i64} @llvm.x86.subborrow.64(i8 %middle, i64 %b, i64 %a)
  %last = extractvalue {i8, i64} %second, 0
  %limb = extractvalue {i8, i64} %second, 1
  store i64 %limb, ptr %limbs
  br i1 %again, label %loop, label %done
done:
  ret i8 %last
}

define i64 @has_bits(i64 %a) {
  %count = call i64 @llvm.ctpop.i64(i64 %a)
  %any = icmp ne i64 %count, 0
  %lowest = and i64 %a, 1
  %odd = icmp ne i64 %lowest, 0
  %number = zext i1 %odd to i64
  %result = select i1 %any, i64 %number, i64 7
  ret i64 %result
}

define i128 @divides_words(i64 %a, i32 %b) {
  %wide_a = zext i64 %a to i128
  %wide_b = zext i32 %b to i128
  %quotient = udiv i128 %wide_a, %wide_b
  ret i128 %quotient
}

; expected:
; define i1 @carries_a_word(ptr %limbs, ptr %end, i64 %factor) {
; entry:
;   %wide_factor = zext i64 %factor to i128
;   br label %loop
; loop:
;   %at = phi ptr [ %limbs, %entry ], [ %next, %loop ]
;   %0 = phi i64 [ 0, %entry ], [ %2, %loop ]
;   %1 = zext i64 %0 to i128
;   %limb = load i64, ptr %at, align 8
;   %wide = zext i64 %limb to i128
;   %product = mul i128 %wide, %wide_factor
;   %sum = add i128 %1, %product
;   %low = trunc i128 %sum to i64
;   store i64 %low, ptr %at, align 8
;   %high = lshr i128 %sum, 64
;   %next = getelementptr i8, ptr %at, i64 8
;   %again = icmp ne ptr %next, %end
;   %2 = trunc i128 %high to i64
;   br i1 %again, label %loop, label %done
; done:
;   %3 = trunc i128 %high to i64
;   %4 = icmp ne i64 %3, 0
;   ret i1 %4
; }
; define i128 @carries_more(i128 %start, i1 %again) {
; entry:
;   br label %loop
; loop:
;   %carry = phi i128 [ 0, %entry ], [ %other, %loop ]
;   %other = phi i128 [ 1, %entry ], [ %high, %loop ]
;   %sum = add i128 %carry, %start
;   %high = lshr i128 %sum, 63
;   br i1 %again, label %loop, label %done
; done:
;   ret i128 %sum
; }
; define i8 @borrows(ptr %limbs, i64 %a, i64 %b, i1 %again) {
; entry:
;   br label %loop
; loop:
;   %0 = phi i1 [ false, %entry ], [ %16, %loop ]
;   %1 = xor i1 %0, true
;   %2 = xor i64 %b, -1
;   %3 = zext i64 %a to i128
;   %4 = zext i64 %2 to i128
;   %5 = zext i1 %1 to i128
;   %6 = add i128 %3, %4
;   %7 = add i128 %6, %5
;   %8 = lshr i128 %7, 64
;   %9 = xor i64 %a, -1
;   %10 = zext i64 %b to i128
;   %11 = zext i64 %9 to i128
;   %12 = add i128 %10, %11
;   %13 = add i128 %12, %8
;   %14 = lshr i128 %13, 64
;   %15 = trunc i128 %14 to i1
;   %16 = xor i1 %15, true
;   %17 = zext i1 %16 to i8
;   %18 = trunc i128 %13 to i64
;   store i64 %18, ptr %limbs, align 8
;   br i1 %again, label %loop, label %done
; done:
;   ret i8 %17
; }
; define i64 @has_bits(i64 %a) {
;   %1 = icmp ne i64 %a, 0
;   %lowest = and i64 %a, 1
;   %result = select i1 %1, i64 %lowest, i64 7
;   ret i64 %result
; }
; define i128 @divides_words(i64 %a, i32 %b) {
;   %1 = zext i32 %b to i64
;   %2 = udiv i64 %a, %1
;   %3 = zext i64 %2 to i128
;   ret i128 %3
; }
