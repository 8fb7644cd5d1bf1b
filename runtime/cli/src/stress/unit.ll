; A unit whose @visit sleeps, and then finds its serial number by way of its own type, data, code and imports.
; Each word in capitals becomes a number.

%record.SERIAL = type { [PADDING x i8], i64, ptr }
@record = global %record.SERIAL { [PADDING x i8] zeroinitializer, i64 0, ptr @read }
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 1, ptr @start, ptr null }]
@llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 1, ptr @end, ptr null }]

declare i64 @stamp(i64, i64)
declare i64 @resolved.SERIAL(i64)
declare i64 @generated.OFFSET(i64)
declare i32 @atexit(ptr)
declare i32 @usleep(i32)

define internal void @start() {
  %place = getelementptr %record.SERIAL, ptr @record, i32 0, i32 1
  store i64 SERIAL, ptr %place
  call i32 @atexit(ptr @end)
  ret void
}

; It runs as an exit handler, and again as a destructor.
define internal void @end() {
  atomicrmw add ptr inttoptr (i64 ENDINGS to ptr), i64 1 seq_cst
  ret void
}

define internal i64 @read(i64 %x) {
  %place = getelementptr %record.SERIAL, ptr @record, i32 0, i32 1
  %stored = load i64, ptr %place
  %same = call i64 @resolved.SERIAL(i64 %stored)
  %more = add i64 %same, OFFSET
  %serial = call i64 @generated.OFFSET(i64 %more)
  %stamp = call i64 @stamp(i64 %serial, i64 %x)
  ret i64 %stamp
}

define i64 @visit(i64 %x, i64 %effort) {
  %microseconds = trunc i64 %effort to i32
  call i32 @usleep(i32 %microseconds)
  %place = getelementptr %record.SERIAL, ptr @record, i32 0, i32 2
  %read = load ptr, ptr %place
  %stamp = call i64 %read(i64 %x)
  ret i64 %stamp
}
