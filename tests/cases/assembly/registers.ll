; The intrinsics that read a register, each against another way to the same value.
; only: x86_64
@format = constant [13 x i8] c"%d %d %d %d\0A\00"
declare i32 @printf(ptr, ...)
declare ptr @pthread_self()

define i32 @main() "frame-pointer"="all" {
  %slot = alloca ptr
  %thread = call ptr @llvm.thread.pointer()
  %self = call ptr @pthread_self()
  %is_self = icmp eq ptr %thread, %self

  %guard = load ptr, ptr addrspace(257) inttoptr (i64 40 to ptr addrspace(257))
  call void @llvm.stackprotector(ptr %guard, ptr %slot)
  %saved = load volatile ptr, ptr %slot
  %is_saved = icmp eq ptr %saved, %guard

  %stack = call i64 @llvm.read_register.i64(metadata !{!"rsp"})
  %local = ptrtoint ptr %slot to i64
  %distance = sub i64 %local, %stack
  %is_near = icmp ult i64 %distance, 4096

  %base = call i64 @llvm.read_register.i64(metadata !{!"rbp"})
  %frame = call ptr @llvm.frameaddress(i32 0)
  %address = ptrtoint ptr %frame to i64
  %is_frame = icmp eq i64 %base, %address

  %a = zext i1 %is_self to i32
  %b = zext i1 %is_saved to i32
  %c = zext i1 %is_near to i32
  %d = zext i1 %is_frame to i32
  call i32 (ptr, ...) @printf(ptr @format, i32 %a, i32 %b, i32 %c, i32 %d)
  ret i32 0
}
