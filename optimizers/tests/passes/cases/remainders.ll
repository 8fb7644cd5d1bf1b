; passes: remainders

define i64 @after(i64 %a, i64 %b) {
  %quotient = sdiv exact i64 %a, %b
  %rest = srem i64 %a, %b
  %other = urem i64 %a, %b
  %sum = add i64 %rest, %other
  ret i64 %sum
}

define i128 @before(i128 %a, i1 %wanted) {
entry:
  %rest = urem i128 %a, 10
  br i1 %wanted, label %divide, label %done
divide:
  %quotient = udiv i128 %a, 10
  ret i128 %quotient
done:
  ret i128 %rest
}

define i32 @apart(i32 %a, i32 %b, i1 %which) {
entry:
  br i1 %which, label %one, label %other
one:
  %quotient = udiv i32 %a, %b
  ret i32 %quotient
other:
  %rest = urem i32 %a, %b
  ret i32 %rest
}

; expected:
; define i64 @after(i64 %a, i64 %b) {
;   %quotient = sdiv i64 %a, %b
;   %1 = mul i64 %quotient, %b
;   %rest = sub i64 %a, %1
;   %other = urem i64 %a, %b
;   %sum = add i64 %rest, %other
;   ret i64 %sum
; }
; define i128 @before(i128 %a, i1 %wanted) {
; entry:
;   %quotient = udiv i128 %a, 10
;   %0 = mul i128 %quotient, 10
;   %rest = sub i128 %a, %0
;   br i1 %wanted, label %divide, label %done
; divide:
;   ret i128 %quotient
; done:
;   ret i128 %rest
; }
; define i32 @apart(i32 %a, i32 %b, i1 %which) {
; entry:
;   br i1 %which, label %one, label %other
; one:
;   %quotient = udiv i32 %a, %b
;   ret i32 %quotient
; other:
;   %rest = urem i32 %a, %b
;   ret i32 %rest
; }
