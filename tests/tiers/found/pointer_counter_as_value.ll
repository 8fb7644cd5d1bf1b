; As in std::max_element, the pointer that walks an array is itself what the loop keeps.
@cells = global [256 x i32] zeroinitializer

define i64 @entry(i64 %x) {
entry:
  %index = and i64 %x, 255
  %peak = getelementptr i32, ptr @cells, i64 %index
  store i32 7, ptr %peak
  br label %loop
loop:
  %at = phi ptr [@cells, %entry], [%next, %loop]
  %most = phi i32 [0, %entry], [%greater, %loop]
  %best = phi ptr [@cells, %entry], [%better, %loop]
  %value = load i32, ptr %at
  %wins = icmp sgt i32 %value, %most
  %greater = select i1 %wins, i32 %value, i32 %most
  %better = select i1 %wins, ptr %at, ptr %best
  %next = getelementptr i8, ptr %at, i64 4
  %goes_on = icmp ne ptr %next, getelementptr (i8, ptr @cells, i64 1024)
  br i1 %goes_on, label %loop, label %done
done:
  store i32 0, ptr %better
  %address = ptrtoint ptr %better to i64
  %result = sub i64 %address, ptrtoint (ptr @cells to i64)
  ret i64 %result
}
