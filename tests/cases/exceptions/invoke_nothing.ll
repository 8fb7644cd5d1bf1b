; `llvm.donothing` may be invoked, which keeps a landing pad that nothing reaches.
declare void @llvm.donothing()
declare i32 @__gcc_personality_v0(...)

define i32 @main() personality ptr @__gcc_personality_v0 {
entry:
  invoke void @llvm.donothing() to label %done unwind label %pad
done:
  ret i32 0
pad:
  %status = phi i32 [1, %entry]
  %exception = landingpad { ptr, i32 } cleanup
  ret i32 %status
}
