; passes:

; The first field takes four bytes, not eight.
define ptr @second(ptr %pair) {
  %address = getelementptr {ptr addrspace(270), i32}, ptr %pair, i32 0, i32 1
  ret ptr %address
}

; expected:
; define ptr @second(ptr %pair) {
;   %address = getelementptr i8, ptr %pair, i64 4
;   ret ptr %address
; }
