; passes: orderings dead-code

define i32 @three_ways(i32 %a, i32 %b) {
entry:
  %order = call i8 @llvm.scmp.i8.i32(i32 %a, i32 %b)
  switch i8 %order, label %never [ i8 -1, label %less  i8 0, label %join  i8 1, label %greater ]
never:
  unreachable
less:
  br label %join
greater:
  br label %join
join:
  %result = phi i32 [ 10, %less ], [ 20, %entry ], [ 30, %greater ]
  ret i32 %result
}

; expected:
; define i32 @three_ways(i32 %a, i32 %b) {
; entry:
;   %0 = icmp slt i32 %a, %b
;   br i1 %0, label %less, label %1
; less:
;   br label %join
; 1:
;   %2 = icmp eq i32 %a, %b
;   br i1 %2, label %join, label %greater
; greater:
;   br label %join
; join:
;   %result = phi i32 [ 10, %less ], [ 20, %1 ], [ 30, %greater ]
;   ret i32 %result
; }
