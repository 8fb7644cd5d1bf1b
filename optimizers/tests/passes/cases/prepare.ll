; passes: prepare

@table = global ptr blockaddress(@labels, %never)

declare i32 @setjmp(ptr) returns_twice
declare i64 @llvm.expect.i64(i64, i64)

define i32 @expectation(i32 %x) {
entry:
  %small = icmp sle i32 %x, 9
  %large = xor i1 %small, true
  %int = zext i1 %large to i32
  %long = sext i32 %int to i64
  %hint = call i64 @llvm.expect.i64(i64 %long, i64 0)
  %test = icmp ne i64 %hint, 0
  br i1 %test, label %empty, label %other
empty:
  br label %join
other:
  %twice = add i32 %x, %x
  br label %join
join:
  %result = phi i32 [ 0, %empty ], [ %twice, %other ]
  ret i32 %result
}

define i32 @labels() {
entry:
  ret i32 0
never:
  ret i32 1
}

define i32 @second_return(ptr %buffer) {
  %kept = alloca i32
  store i32 1, ptr %kept
  %first = call i32 @setjmp(ptr %buffer) returns_twice
  %value = load i32, ptr %kept
  ret i32 %value
}

; expected:
; define i32 @expectation(i32 %x) {
; entry:
;   %0 = icmp sgt i32 %x, 9
;   br i1 %0, label %join, label %other
; other:
;   %twice = add i32 %x, %x
;   br label %join
; join:
;   %result = phi i32 [ 0, %entry ], [ %twice, %other ]
;   ret i32 %result
; }
; define i32 @labels() {
; entry:
;   ret i32 0
; never:
;   unreachable
; }
; define i32 @second_return(ptr %buffer) {
;   %kept = alloca i32, align 4
;   store i32 1, ptr %kept, align 4
;   %first = call i32 @setjmp(ptr %buffer) #0
;   %value = load i32, ptr %kept, align 4
;   ret i32 %value
; }
