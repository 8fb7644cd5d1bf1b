; passes: inline

declare void @may_throw()
declare void @clean_up()
declare i32 @personality(...)
declare ptr @llvm.frameaddress.p0(i32)

define i32 @_increment(ptr byval(i32) %copy) {
  %old = load i32, ptr %copy
  %new = add i32 %old, 1
  store i32 %new, ptr %copy
  ret i32 %new
}

define i32 @by_value(ptr %original) {
  %result = call i32 @_increment(ptr byval(i32) %original)
  ret i32 %result
}

define void @_guarded() personality ptr @personality {
entry:
  call void @may_throw()
  invoke void @may_throw() to label %done unwind label %pad
pad:
  %exception = landingpad { ptr, i32 } cleanup
  call void @clean_up() nounwind
  resume { ptr, i32 } %exception
done:
  ret void
}

define i32 @catches() personality ptr @personality {
entry:
  invoke void @may_throw() to label %second unwind label %pad
second:
  invoke void @_guarded() to label %done unwind label %pad
pad:
  %stage = phi i32 [ 1, %entry ], [ 2, %second ]
  %exception = landingpad { ptr, i32 } catch ptr null
  ret i32 %stage
done:
  ret i32 0
}

define void @_forbidden() noinline {
  ret void
}

define void @_unoptimized() noinline optnone {
  ret void
}

define weak void @_replaceable() {
  ret void
}

define ptr @_frame() {
  %frame = call ptr @llvm.frameaddress.p0(i32 1)
  ret ptr %frame
}

define void @_dynamic(i64 %size) {
  %buffer = alloca i8, i64 %size
  store volatile i8 0, ptr %buffer
  ret void
}

define void @refusals(i64 %size) {
  call void @_forbidden()
  call void @_unoptimized()
  call void @_replaceable()
  %frame = call ptr @_frame()
  call void @_dynamic(i64 %size)
  ret void
}

; expected:
; define i32 @by_value(ptr %original) {
;   %1 = load i32, ptr %original, align 1
;   %2 = add i32 %1, 1
;   ret i32 %2
; }
; define i32 @catches() personality ptr @personality {
; entry:
;   invoke void @may_throw()
;           to label %second unwind label %6
; second:
;   invoke void @may_throw()
;           to label %0 unwind label %4
; 0:
;   invoke void @may_throw()
;           to label %1 unwind label %2
; 1:
;   ret i32 0
; 2:
;   %3 = landingpad { ptr, i32 }
;           cleanup
;           catch ptr null
;   call void @clean_up() #0
;   br label %pad
; 4:
;   %5 = landingpad { ptr, i32 }
;           catch ptr null
;   br label %pad
; 6:
;   %7 = landingpad { ptr, i32 }
;           catch ptr null
;   br label %pad
; pad:
;   %stage = phi i32 [ 1, %6 ], [ 2, %4 ], [ 2, %2 ]
;   ret i32 %stage
; }
; define void @refusals(i64 %size) {
;   call void @_forbidden()
;   call void @_replaceable()
;   %frame = call ptr @_frame()
;   call void @_dynamic(i64 %size)
;   ret void
; }
