; `swifterror` and `swiftself`, both ways between JIT and native code.
@format = constant [13 x i8] c"%ld %ld %ld\0A\00"
declare i32 @printf(ptr, ...)
declare swiftcc i64 @native_half(i64, ptr swiftself, ptr swifterror)
declare i64 @native_call(ptr, i64)

define swiftcc i64 @third(i64 %x, ptr swiftself %self, ptr swifterror %error) {
  %rest = urem i64 %x, 3
  %fails = icmp ne i64 %rest, 0
  br i1 %fails, label %fail, label %pass_on
fail:
  store ptr %self, ptr %error
  ret i64 0
pass_on:
  %less = udiv i64 %x, 3
  %r = call swiftcc i64 @native_half(i64 %less, ptr swiftself %self, ptr swifterror %error)
  ret i64 %r
}

define i32 @main() {
entry:
  %error = alloca swifterror ptr
  br label %loop
loop:
  %x = phi i64 [0, %entry], [%next, %loop]
  store ptr null, ptr %error
  %self = inttoptr i64 %x to ptr
  %result = call swiftcc i64 @third(i64 %x, ptr swiftself %self, ptr swifterror %error)
  %thrown = load ptr, ptr %error
  %back = call i64 @native_call(ptr @third, i64 %x)
  call i32 (ptr, ...) @printf(ptr @format, i64 %result, ptr %thrown, i64 %back)
  %next = add i64 %x, 1
  %is_done = icmp eq i64 %next, 40
  br i1 %is_done, label %done, label %loop
done:
  ret i32 0
}
