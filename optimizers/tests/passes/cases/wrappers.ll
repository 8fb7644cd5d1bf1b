; passes: inline

; More levels than the inliner takes from the top down.
define i32 @deep(ptr %p) {
  %r = call i32 @_level12(ptr %p)
  ret i32 %r
}

define i32 @_level0(ptr %p) {
  %r = load i32, ptr %p
  ret i32 %r
}
define i32 @_level1(ptr %p) { %r = call i32 @_level0(ptr %p)  ret i32 %r }
define i32 @_level2(ptr %p) { %r = call i32 @_level1(ptr %p)  ret i32 %r }
define i32 @_level3(ptr %p) { %r = call i32 @_level2(ptr %p)  ret i32 %r }
define i32 @_level4(ptr %p) { %r = call i32 @_level3(ptr %p)  ret i32 %r }
define i32 @_level5(ptr %p) { %r = call i32 @_level4(ptr %p)  ret i32 %r }
define i32 @_level6(ptr %p) { %r = call i32 @_level5(ptr %p)  ret i32 %r }
define i32 @_level7(ptr %p) { %r = call i32 @_level6(ptr %p)  ret i32 %r }
define i32 @_level8(ptr %p) { %r = call i32 @_level7(ptr %p)  ret i32 %r }
define i32 @_level9(ptr %p) { %r = call i32 @_level8(ptr %p)  ret i32 %r }
define i32 @_level10(ptr %p) { %r = call i32 @_level9(ptr %p)  ret i32 %r }
define i32 @_level11(ptr %p) { %r = call i32 @_level10(ptr %p)  ret i32 %r }
define i32 @_level12(ptr %p) { %r = call i32 @_level11(ptr %p)  ret i32 %r }

define i32 @_ping(i32 %x) { %r = call i32 @_pong(i32 %x)  ret i32 %r }
define i32 @_pong(i32 %x) { %r = call i32 @_ping(i32 %x)  ret i32 %r }

; A recursive function takes in one level of itself.
define i32 @triangle(i32 %n) {
  %is_zero = icmp eq i32 %n, 0
  br i1 %is_zero, label %done, label %more
more:
  %less = sub i32 %n, 1
  %rest = call i32 @triangle(i32 %less)
  %sum = add i32 %rest, %n
  ret i32 %sum
done:
  ret i32 0
}

; expected:
; define i32 @deep(ptr %p) {
;   %1 = load i32, ptr %p, align 4
;   ret i32 %1
; }
; define i32 @triangle(i32 %n) {
;   %is_zero = icmp eq i32 %n, 0
;   br i1 %is_zero, label %done, label %more
; done:
;   ret i32 0
; more:
;   %1 = add i32 %n, -1
;   %2 = icmp eq i32 %1, 0
;   br i1 %2, label %7, label %3
; 3:
;   %4 = add i32 %n, -2
;   %5 = call i32 @triangle(i32 %4)
;   %6 = add i32 %5, %1
;   br label %7
; 7:
;   %rest = phi i32 [ 0, %more ], [ %6, %3 ]
;   %sum = add i32 %rest, %n
;   ret i32 %sum
; }
