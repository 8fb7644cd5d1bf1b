; passes: shortcuts

declare double @sqrt(double)
declare void @use(ptr)

define double @root(double %x) {
  %usual = call double @sqrt(double %x)
  %exact = call double @sqrt(double %usual) nobuiltin
  ret double %exact
}

define void @once(i64 %count) {
  %items = alloca i32, i64 %count, align 16
  call void @use(ptr %items)
  ret void
}

; Each iteration needs memory of its own.
define void @repeated(i64 %count) {
  br label %again
again:
  %items = alloca i32, i64 %count
  call void @use(ptr %items)
  br label %again
}

; expected:
; define double @root(double %x) {
;   %1 = fcmp oge double %x, 0.000000e+00
;   br i1 %1, label %2, label %4
; 2:
;   %3 = call double @llvm.sqrt.f64(double %x)
;   br label %6
; 4:
;   %5 = call double @sqrt(double %x) #0
;   br label %6
; 6:
;   %usual = phi double [ %3, %2 ], [ %5, %4 ]
;   %exact = call double @sqrt(double %usual) #1
;   ret double %exact
; }
; define void @once(i64 %count) {
;   %1 = alloca i32, i64 128, align 16
;   %2 = icmp ule i64 %count, 128
;   br i1 %2, label %3, label %4
; 3:
;   br label %6
; 4:
;   %5 = alloca i32, i64 %count, align 16
;   br label %6
; 6:
;   %items = phi ptr [ %1, %3 ], [ %5, %4 ]
;   call void @use(ptr %items)
;   ret void
; }
; define void @repeated(i64 %count) {
;   br label %again
; again:
;   %items = alloca i32, i64 %count, align 4
;   call void @use(ptr %items)
;   br label %again
; }
