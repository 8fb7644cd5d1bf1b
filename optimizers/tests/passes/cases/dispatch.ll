; passes: tidy dispatch

@handlers = internal constant [3 x ptr] [ptr blockaddress(@run, %add), ptr blockaddress(@run, %stop), ptr blockaddress(@run, %add)]
@patchable = internal global [1 x ptr] [ptr blockaddress(@patched, %stop)]

define i32 @run(ptr %code) {
entry:
  br label %next
next:
  %sum = phi i32 [ 0, %entry ], [ %more, %add ]
  %opcode = load volatile i64, ptr %code
  %place = getelementptr ptr, ptr @handlers, i64 %opcode
  %handler = load ptr, ptr %place
  indirectbr ptr %handler, [label %add, label %stop]
add:
  %more = add i32 %sum, 1
  br label %next
stop:
  ret i32 %sum
}

; A table that may change is read each time.
define void @patched(i64 %opcode) {
  %place = getelementptr ptr, ptr @patchable, i64 %opcode
  %handler = load ptr, ptr %place
  indirectbr ptr %handler, [label %stop]
stop:
  ret void
}

; expected:
; define i32 @run(ptr %code) {
; entry:
;   br label %next
; next:
;   %sum = phi i32 [ 0, %entry ], [ %more, %add ]
;   %opcode = load volatile i64, ptr %code, align 8
;   %0 = trunc i64 %opcode to i32
;   switch i32 %0, label %1 [
;     i32 0, label %add
;     i32 1, label %stop
;     i32 2, label %add
;   ]
; 1:
;   unreachable
; stop:
;   ret i32 %sum
; add:
;   %more = add i32 %sum, 1
;   br label %next
; }
; define void @patched(i64 %opcode) {
;   %1 = shl i64 %opcode, 3
;   %2 = getelementptr i8, ptr @patchable, i64 %1
;   %handler = load ptr, ptr %2, align 8
;   indirectbr ptr %handler, [label %stop]
; stop:
;   ret void
; }
