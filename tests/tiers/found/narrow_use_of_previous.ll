; The value from the iteration before is held in wide lanes, and only its low half is used.
@cells = global [256 x i16] zeroinitializer

define i64 @entry(i64 %x) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %before = phi i32 [1, %entry], [%now, %loop]
  %sum = phi i16 [0, %entry], [%more, %loop]
  %at = getelementptr i16, ptr @cells, i64 %i
  %low = trunc i32 %before to i16
  %shifted = lshr i16 %low, 3
  store i16 %shifted, ptr %at
  %more = add i16 %sum, %shifted
  %moved = add i64 %i, %x
  %narrow = trunc i64 %moved to i32
  %now = mul i32 %narrow, 40503
  %next = add i64 %i, 1
  %goes_on = icmp ult i64 %next, 256
  br i1 %goes_on, label %loop, label %done
done:
  %result = zext i16 %more to i64
  ret i64 %result
}
