; passes: thread tidy

declare i1 @test()
declare void @effect(i32)

define void @short_circuit(i1 %a) {
entry:
  br i1 %a, label %second, label %join
second:
  %b = call i1 @test()
  br label %join
join:
  %both = phi i1 [ false, %entry ], [ %b, %second ]
  br i1 %both, label %yes, label %no
yes:
  call void @effect(i32 1)
  ret void
no:
  ret void
}

define i32 @implied(i32 %x) {
entry:
  %small = icmp ult i32 %x, 5
  br i1 %small, label %join, label %large
large:
  call void @effect(i32 %x)
  br label %join
join:
  %next = add i32 %x, 1
  %fits = icmp ult i32 %x, 10
  br i1 %fits, label %yes, label %no
yes:
  ret i32 %next
no:
  ret i32 0
}

; expected:
; define void @short_circuit(i1 %a) {
; entry:
;   br i1 %a, label %second, label %no
; second:
;   %b = call i1 @test()
;   br i1 %b, label %yes, label %no
; yes:
;   call void @effect(i32 1)
;   ret void
; no:
;   ret void
; }
; define i32 @implied(i32 %x) {
; entry:
;   %small = icmp ult i32 %x, 5
;   br i1 %small, label %0, label %large
; 0:
;   %1 = add i32 %x, 1
;   br label %yes
; large:
;   call void @effect(i32 %x)
;   %next = add i32 %x, 1
;   %fits = icmp ult i32 %x, 10
;   br i1 %fits, label %yes, label %no
; yes:
;   %2 = phi i32 [ %next, %large ], [ %1, %0 ]
;   ret i32 %2
; no:
;   ret i32 0
; }
