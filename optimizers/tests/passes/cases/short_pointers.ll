; passes:

; The first field takes four bytes, so the offset must not be folded as if it took eight.
define ptr @second(ptr %pair) {
  %address = getelementptr {ptr addrspace(270), i32}, ptr %pair, i32 0, i32 1
  ret ptr %address
}

; expected:
; define ptr @second(ptr %pair) {
;   %address = getelementptr { ptr addrspace(270), i32 }, ptr %pair, i32 0, i32 1
;   ret ptr %address
; }
