define swiftcc i64 @native_half(i64 %x, ptr swiftself %self, ptr swifterror %error) {
  %is_odd = trunc i64 %x to i1
  br i1 %is_odd, label %fail, label %done
fail:
  %code = getelementptr i8, ptr %self, i64 1000
  store ptr %code, ptr %error
  br label %done
done:
  %half = lshr i64 %x, 1
  ret i64 %half
}

define i64 @native_call(ptr %callee, i64 %x) {
  %error = alloca swifterror ptr
  store ptr null, ptr %error
  %result = call swiftcc i64 %callee(i64 %x, ptr swiftself inttoptr (i64 500 to ptr), ptr swifterror %error)
  %thrown = load ptr, ptr %error
  %code = ptrtoint ptr %thrown to i64
  %sum = add i64 %result, %code
  ret i64 %sum
}
