; passes: simplify dead-code merge-blocks

@sizes = constant [3 x i16] [i16 10, i16 20, i16 30]
@replaceable = weak constant i16 5
@text = constant [4 x i8] c"abc\00"

declare i64 @strlen(ptr)

define ptr @address(ptr %base, i32 %i) {
  %next = add nsw i32 %i, 1
  %field = getelementptr { i32, i32 }, ptr %base, i32 %next, i32 1
  ret ptr %field
}

; The sum may wrap, so its constant cannot move into the displacement.
define ptr @wrapping_index(ptr %base, i32 %i) {
  %next = add i32 %i, 1
  %element = getelementptr i8, ptr %base, i32 %next
  ret ptr %element
}

define i32 @packed(i32 %low, i32 %high) {
  %a = zext i32 %low to i64
  %b = zext i32 %high to i64
  %shifted = shl i64 %b, 32
  %both = or i64 %a, %shifted
  %back = trunc i64 %both to i32
  ret i32 %back
}

define i64 @constants() {
  %size = load i16, ptr getelementptr (i16, ptr @sizes, i64 2)
  %unknown = load i16, ptr @replaceable
  %sum = add i16 %unknown, %size
  %wide = zext i16 %sum to i64
  %length = call i64 @strlen(ptr @text)
  %total = add i64 %wide, %length
  ret i64 %total
}

define i32 @dead_edge(i8 %byte, i32 %x) {
entry:
  %wide = zext i8 %byte to i32
  %negative = icmp slt i32 %wide, 0
  br i1 %negative, label %loop, label %join
loop:
  %spin = phi i32 [ 0, %entry ], [ %same, %loop ]
  %same = add i32 %spin, 0
  %again = icmp eq i32 %x, %same
  br i1 %again, label %loop, label %join
join:
  %result = phi i32 [ 4, %entry ], [ %same, %loop ]
  ret i32 %result
}

define <4 x i32> @splat(i32 %x) {
  %a = insertelement <4 x i32> poison, i32 %x, i32 0
  %b = insertelement <4 x i32> %a, i32 %x, i32 1
  %c = insertelement <4 x i32> %b, i32 %x, i32 2
  %d = insertelement <4 x i32> %c, i32 %x, i32 3
  ret <4 x i32> %d
}

define i1 @bit_field(ptr %p) {
  %all = load i24, ptr %p, align 1
  %bit = and i24 %all, 128
  %is_set = icmp ne i24 %bit, 0
  ret i1 %is_set
}

define <16 x i1> @mask_read_back(<16 x i1> %mask) {
  %lanes = sext <16 x i1> %mask to <16 x i8>
  %negative = icmp slt <16 x i8> %lanes, zeroinitializer
  %again = sext <16 x i1> %negative to <16 x i8>
  %signs = lshr <16 x i8> %again, splat (i8 7)
  %result = trunc <16 x i8> %signs to <16 x i1>
  ret <16 x i1> %result
}

; expected:
; define ptr @address(ptr %base, i32 %i) {
;   %1 = sext i32 %i to i64
;   %2 = shl i64 %1, 3
;   %3 = getelementptr i8, ptr %base, i64 %2
;   %4 = getelementptr i8, ptr %3, i64 12
;   ret ptr %4
; }
; define ptr @wrapping_index(ptr %base, i32 %i) {
;   %next = add i32 %i, 1
;   %1 = sext i32 %next to i64
;   %2 = getelementptr i8, ptr %base, i64 %1
;   ret ptr %2
; }
; define i32 @packed(i32 %low, i32 %high) {
;   ret i32 %low
; }
; define i64 @constants() {
;   %unknown = load i16, ptr @replaceable, align 2
;   %sum = add i16 %unknown, 30
;   %wide = zext i16 %sum to i64
;   %total = add i64 %wide, 3
;   ret i64 %total
; }
; define i32 @dead_edge(i8 %byte, i32 %x) {
; entry:
;   ret i32 4
; }
; define <4 x i32> @splat(i32 %x) {
;   %a = insertelement <4 x i32> poison, i32 %x, i32 0
;   %1 = shufflevector <4 x i32> %a, <4 x i32> poison, <4 x i32> zeroinitializer
;   ret <4 x i32> %1
; }
; define i1 @bit_field(ptr %p) {
;   %1 = load i16, ptr %p, align 1
;   %2 = zext i16 %1 to i24
;   %3 = and i24 %2, 128
;   %is_set = icmp ne i24 %3, 0
;   ret i1 %is_set
; }
; define <16 x i1> @mask_read_back(<16 x i1> %mask) {
;   ret <16 x i1> %mask
; }
