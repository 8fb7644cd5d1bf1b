; passes:

; Offsets differ on this machine, so only the passes that need none run.
target datalayout = "e-p:32:32"

define ptr @second(ptr %pointers, i32 %x) {
entry:
  %unused = add i32 %x, 1
  br label %next
next:
  %address = getelementptr ptr, ptr %pointers, i32 1
  ret ptr %address
}

; expected:
; define ptr @second(ptr %pointers, i32 %x) {
; entry:
;   %address = getelementptr ptr, ptr %pointers, i32 1
;   ret ptr %address
; }
