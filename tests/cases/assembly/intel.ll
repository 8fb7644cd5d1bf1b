; Rust's assembly, and operands that C cannot spell.
; only: x86_64
@format = constant [17 x i8] c"%ld %ld %ld %ld\0A\00"
@pair = global i128 u0x00000000000000050000000000000007, align 16
declare i32 @printf(ptr, ...)

define i32 @main() {
  %id = call {i32, i32, i32, i32} asm sideeffect inteldialect "mov ${0:q}, rbx\0Acpuid\0Axchg ${0:q}, rbx", "=&r,=&{ax},=&{cx},=&{dx},1,2,~{memory}"(i32 0, i32 0)
  %vendor = extractvalue {i32, i32, i32, i32} %id, 0
  %first = zext i32 %vendor to i64
  %old = call i128 asm sideeffect inteldialect "lock cmpxchg16b [$1]", "=A,r,0,{bx},{cx},~{memory}"(ptr @pair, i128 1, i64 2, i64 3)
  %high = lshr i128 %old, 64
  %second = trunc i128 %high to i64
  %slot = alloca i64
  store i64 40, ptr %slot
  %third = call i64 asm sideeffect inteldialect "mov $0, qword ptr $1\0A$(inc $0$|add $0, 2$) ${:comment} sum", "=r,*m,~{rbp}"(ptr elementtype(i64) %slot)
  %self = call i64 asm inteldialect "mov $0, qword ptr fs:[0]\0Asub $0, [$0 + $1]", "=r,i"(i32 16)
  call i32 (ptr, ...) @printf(ptr @format, i64 %first, i64 %second, i64 %third, i64 %self)
  ret i32 0
}
