; A leading byte 1 is no part of a name, whichever side has it.
@"\01count" = global i32 30
@count.view = alias i32, ptr @"\01count"

declare i32 @"\01abs"(i32)
declare i64 @labs(i64)

define i32 @abs(i32 %x) nobuiltin noinline {
  ret i32 5
}

define i64 @"\01labs"(i64 %x) nobuiltin noinline {
  ret i64 7
}

define i32 @main() {
  %five = call i32 @"\01abs"(i32 -1) nobuiltin
  %wide = call i64 @labs(i64 -1) nobuiltin
  %seven = trunc i64 %wide to i32
  %thirty = load i32, ptr @count.view
  %twelve = add i32 %five, %seven
  %sum = add i32 %twelve, %thirty
  %status = sub i32 %sum, 42
  ret i32 %status
}
