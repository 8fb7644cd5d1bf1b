; Data before a function, read through its address. Its start is what `align` aligns.
%info = type <{ i16, double, [2 x i8] }>
@format = private constant [19 x i8] c"%d %g %d %d %d %d\0A\00"
@pointer = global ptr @described

declare i32 @printf(ptr, ...)

define internal i32 @described(i32 %x) align 16 prefix %info <{ i16 300, double 2.5, [2 x i8] c"ab" }> {
  %r = add i32 %x, 1
  ret i32 %r
}

define i32 @main() prefix i64 7 {
  %f = load volatile ptr, ptr @pointer
  %at = getelementptr %info, ptr %f, i64 -1
  %info = load %info, ptr %at, align 1
  %short = extractvalue %info %info, 0
  %number = zext i16 %short to i32
  %real = extractvalue %info %info, 1
  %byte = extractvalue %info %info, 2, 1
  %letter = zext i8 %byte to i32
  %address = ptrtoint ptr %f to i32
  %offset = and i32 %address, 15
  %own = load i32, ptr getelementptr (i8, ptr @main, i64 -8), align 1
  %result = call i32 %f(i32 4)
  call i32 (ptr, ...) @printf(ptr @format, i32 %number, double %real, i32 %letter, i32 %offset, i32 %own, i32 %result)
  ret i32 0
}
