; passes: promote
; Compacting renumbers the details of instructions, and the function's own with them.

define i32 @keeps_its_own_metadata(ptr %p) !note !0 {
  %slot = alloca i32
  store i32 0, ptr %slot, !one !1
  %value = load i32, ptr %slot, !two !1
  store i32 %value, ptr %p, !three !1
  ret i32 %value
}

!0 = !{!"function"}
!1 = !{!"instruction"}

; expected:
; define i32 @keeps_its_own_metadata(ptr %p) !note !0 {
;   store i32 0, ptr %p, align 4, !three !1
;   ret i32 0
; }
