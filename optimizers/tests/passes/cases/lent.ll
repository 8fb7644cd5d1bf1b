; passes: number dead-stores

declare void @look(ptr)

; Only the call that borrows the state can change it, so the store through the loaded pointer cannot.
define i64 @lent(ptr noalias %state) {
  store i64 1, ptr %state
  call void @look(ptr captures(address) %state)
  %first = load i64, ptr %state
  %target = inttoptr i64 %first to ptr
  store i64 2, ptr %target
  call void @look(ptr %target)
  %again = load i64, ptr %state
  ret i64 %again
}

define i64 @returned(ptr noalias %state) {
  call void @look(ptr captures(ret: address, provenance) %state)
  %first = load i64, ptr %state
  call void @look(ptr null)
  %again = load i64, ptr %state
  %sum = add i64 %first, %again
  ret i64 %sum
}

; The state may be read later, so the first store stays, but it cannot be written.
define i64 @shown(ptr noalias %state, ptr %targets) {
  call void @look(ptr captures(address, read_provenance) %state)
  store i64 1, ptr %state
  %target = load ptr, ptr %targets
  %seen = load i64, ptr %target
  store i64 %seen, ptr %targets
  call void @look(ptr null)
  %again = load i64, ptr %state
  store i64 2, ptr %state
  ret i64 %again
}

; expected:
; define i64 @lent(ptr noalias %state) {
;   store i64 1, ptr %state, align 8
;   call void @look(ptr captures(address) %state)
;   %first = load i64, ptr %state, align 8
;   %target = inttoptr i64 %first to ptr
;   store i64 2, ptr %target, align 8
;   call void @look(ptr %target)
;   ret i64 %first
; }
; define i64 @returned(ptr noalias %state) {
;   call void @look(ptr captures(ret: address, provenance) %state)
;   %first = load i64, ptr %state, align 8
;   call void @look(ptr null)
;   %again = load i64, ptr %state, align 8
;   %sum = add i64 %first, %again
;   ret i64 %sum
; }
; define i64 @shown(ptr noalias %state, ptr %targets) {
;   call void @look(ptr captures(address, read_provenance) %state)
;   store i64 1, ptr %state, align 8
;   %target = load ptr, ptr %targets, align 8
;   %seen = load i64, ptr %target, align 8
;   store i64 %seen, ptr %targets, align 8
;   call void @look(ptr null)
;   store i64 2, ptr %state, align 8
;   ret i64 1
; }
