; The result of the invoke is used within reach of %inner, and does not exist there. The i128 makes Cranelift,
; which checks dominance, compile the baseline code.
declare i32 @__gxx_personality_v0(...)
declare i64 @labs(i64)

define i64 @entry(i64 %x) personality ptr @__gxx_personality_v0 {
start:
  %small = and i64 %x, 255
  br label %outer
outer:
  %result = invoke i64 @labs(i64 %small) to label %done unwind label %pad
pad:
  %landing = landingpad { ptr, i32 } catch ptr null
  br label %inner
inner:
  %i = phi i64 [ 0, %pad ], [ %next, %inner ]
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %small
  br i1 %more, label %inner, label %outer
done:
  %wide = zext i64 %result to i128
  %product = mul i128 %wide, 340282366920938463463374607431768211
  %high = lshr i128 %product, 64
  %r = trunc i128 %high to i64
  ret i64 %r
}
