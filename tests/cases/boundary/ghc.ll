; GHC's way of running: compiled code and its runtime only ever jump to each other, with the stack of the program in rbp.
; The runtime's last step returns only if the machine's stack is as it was at the first.
; only: x86_64
@format = private constant [12 x i8] c"%ld %ld %g\0A\00"
@next = global ptr @count
declare i32 @printf(ptr, ...)
declare void @run(ptr, ptr)
declare ghccc void @collect(ptr, ptr, i64, i64, double)
declare ghccc void @stop(ptr, ptr, i64, i64, double)

define ghccc void @start(ptr %base, ptr %stack, i64 %left, i64 %sum, double %weight) prefix <{i64, i32, i32}> <{i64 0, i32 14, i32 0}> {
  store ptr @stop, ptr %stack
  %info = getelementptr i32, ptr @start, i64 -2
  %kind = load i32, ptr %info
  %first = zext i32 %kind to i64
  tail call ghccc void @count(ptr %base, ptr %stack, i64 3000000, i64 %first, double 0.0)
  ret void
}

define ghccc void @count(ptr %base, ptr %stack, i64 %left, i64 %sum, double %weight) {
  %is_done = icmp eq i64 %left, 0
  br i1 %is_done, label %done, label %more
more:
  %fewer = sub i64 %left, 1
  %total = add i64 %sum, %left
  %heavier = fadd double %weight, 0.5
  %is_odd = trunc i64 %left to i1
  %callee = load volatile ptr, ptr @next
  br i1 %is_odd, label %through_runtime, label %through_pointer
through_runtime:
  store ptr %callee, ptr %base
  tail call ghccc void @collect(ptr %base, ptr %stack, i64 %fewer, i64 %total, double %heavier)
  ret void
through_pointer:
  tail call ghccc void %callee(ptr %base, ptr %stack, i64 %fewer, i64 %total, double %heavier)
  ret void
done:
  %collections = getelementptr i64, ptr %base, i64 1
  %count = load i64, ptr %collections
  call i32 (ptr, ...) @printf(ptr @format, i64 %sum, i64 %count, double %weight)
  %continuation = load ptr, ptr %stack
  tail call ghccc void %continuation(ptr %base, ptr %stack, i64 0, i64 %sum, double %weight)
  ret void
}

define i32 @main() {
  %registers = alloca [2 x i64]
  store [2 x i64] zeroinitializer, ptr %registers
  call void @run(ptr @start, ptr %registers)
  ret i32 0
}
