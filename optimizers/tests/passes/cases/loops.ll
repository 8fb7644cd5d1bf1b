; passes: estimate rotate tidy hoist

; The load of %factor may fault, so it moves only because rotation makes it sure to run.
define void @scale(ptr noalias %values, ptr %factor, i64 %n) {
entry:
  br label %test
test:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i64 %i, %n
  br i1 %more, label %body, label %done
body:
  %by = load i8, ptr %factor
  %address = getelementptr i8, ptr %values, i64 %i
  %old = load i8, ptr %address
  %new = mul i8 %old, %by
  store i8 %new, ptr %address
  %next = add i64 %i, 1
  br label %test
done:
  ret void
}

define void @overwritten(ptr %to, ptr %from) {
entry:
  br label %loop
loop:
  %value = load i32, ptr %from
  %less = add i32 %value, -1
  store i32 %less, ptr %to
  %again = icmp ne i32 %less, 0
  br i1 %again, label %loop, label %done
done:
  ret void
}

; Only the loop's own store changes the cursor, so its load becomes a phi.
define void @advance(ptr noalias dereferenceable(8) %cursor, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %at = load ptr, ptr %cursor
  store i8 0, ptr %at
  %beyond = getelementptr i8, ptr %at, i64 1
  store ptr %beyond, ptr %cursor
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}

; expected:
; define void @scale(ptr noalias %values, ptr %factor, i64 %n) {
; entry:
;   %0 = icmp ne i64 %n, 0
;   br i1 %0, label %1, label %done
; 1:
;   %by = load i8, ptr %factor, align 1
;   br label %body
; body:
;   %2 = phi i64 [ %next, %body ], [ 0, %1 ]
;   %address = getelementptr i8, ptr %values, i64 %2
;   %old = load i8, ptr %address, align 1
;   %new = mul i8 %old, %by
;   store i8 %new, ptr %address, align 1
;   %next = add i64 %2, 1
;   %more = icmp ult i64 %next, %n
;   br i1 %more, label %body, label %done
; done:
;   ret void
; }
; define void @overwritten(ptr %to, ptr %from) {
; entry:
;   br label %loop
; loop:
;   %value = load i32, ptr %from, align 4
;   %less = add i32 %value, -1
;   store i32 %less, ptr %to, align 4
;   %again = icmp ne i32 %less, 0
;   br i1 %again, label %loop, label %done
; done:
;   ret void
; }
; define void @advance(ptr dereferenceable(8) noalias %cursor, i64 %n) {
; entry:
;   %0 = load ptr, ptr %cursor, align 8
;   br label %loop
; loop:
;   %1 = phi ptr [ %0, %entry ], [ %beyond, %loop ]
;   %i = phi i64 [ 0, %entry ], [ %next, %loop ]
;   store i8 0, ptr %1, align 1
;   %beyond = getelementptr i8, ptr %1, i64 1
;   store ptr %beyond, ptr %cursor, align 8
;   %next = add i64 %i, 1
;   %more = icmp ult i64 %next, %n
;   br i1 %more, label %loop, label %done
; done:
;   ret void
; }
