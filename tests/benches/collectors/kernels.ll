; Each `@run_NAME(memory, size)` is timed with REF as `ptr` and as `ptr addrspace(1)`.
; `memory` is 16 MB, in which `@run_build` has made a tree. A node is two children and a number.

define REF @grow(REF %memory, ptr %used, i64 %depth) {
  %offset = load i64, ptr %used
  %more = add i64 %offset, 24
  store i64 %more, ptr %used
  %place = getelementptr i8, REF %memory, i64 %offset
  %address = ptrtoint REF %place to i64
  %node = inttoptr i64 %address to REF
  %is_leaf = icmp eq i64 %depth, 0
  br i1 %is_leaf, label %fill, label %inner
inner:
  %less = sub i64 %depth, 1
  %one = call REF @grow(REF %memory, ptr %used, i64 %less)
  %other = call REF @grow(REF %memory, ptr %used, i64 %less)
  br label %fill
fill:
  %left = phi REF [null, %0], [%one, %inner]
  %right = phi REF [null, %0], [%other, %inner]
  store REF %left, REF %node
  %second = getelementptr i64, REF %node, i64 1
  store REF %right, REF %second
  %third = getelementptr i64, REF %node, i64 2
  store i64 %depth, REF %third
  ret REF %node
}

; Recursion that allocates, with references live across both calls.
define i64 @run_build(REF %memory, i64 %size) {
  %used = alloca i64
  store i64 0, ptr %used
  call REF @grow(REF %memory, ptr %used, i64 13)
  %bytes = load i64, ptr %used
  ret i64 %bytes
}

; Recursion that reads.
define i64 @run_walk(REF %node, i64 %sum) {
  %is_null = icmp eq REF %node, null
  br i1 %is_null, label %none, label %some
none:
  ret i64 %sum
some:
  %left = load REF, REF %node
  %a = call i64 @run_walk(REF %left, i64 %sum)
  %second = getelementptr i64, REF %node, i64 1
  %right = load REF, REF %second
  %b = call i64 @run_walk(REF %right, i64 %a)
  %third = getelementptr i64, REF %node, i64 2
  %own = load i64, REF %third
  %total = add i64 %b, %own
  ret i64 %total
}

; A loop that follows pointers.
define i64 @run_search(REF %root, i64 %size) {
  br label %loop
loop:
  %i = phi i64 [0, %0], [%j, %loop]
  %node = phi REF [%root, %0], [%next, %loop]
  %sum = phi i64 [0, %0], [%total, %loop]
  %mixed = mul i64 %i, 6364136223846793005
  %side = lshr i64 %mixed, 63
  %field = getelementptr i64, REF %node, i64 %side
  %child = load REF, REF %field
  %third = getelementptr i64, REF %node, i64 2
  %own = load i64, REF %third
  %total = add i64 %sum, %own
  %is_null = icmp eq REF %child, null
  %next = select i1 %is_null, REF %root, REF %child
  %j = add i64 %i, 1
  %more = icmp slt i64 %j, %size
  br i1 %more, label %loop, label %done
done:
  ret i64 %total
}

define i64 @weigh(REF %node, i64 %sum) noinline {
  %third = getelementptr i64, REF %node, i64 2
  %own = load i64, REF %third
  %scaled = mul i64 %sum, 3
  %total = add i64 %scaled, %own
  ret i64 %total
}

@method = global ptr @weigh

; A loop of calls through a pointer, which three references and a derived pointer cross.
define i64 @run_calls(REF %root, i64 %size) {
  %left = load REF, REF %root
  %lower = load REF, REF %left
  %field = getelementptr i64, REF %left, i64 2
  br label %loop
loop:
  %i = phi i64 [0, %0], [%j, %loop]
  %sum = phi i64 [0, %0], [%total, %loop]
  %method = load volatile ptr, ptr @method
  %a = call i64 %method(REF %root, i64 %sum)
  %b = call i64 @weigh(REF %lower, i64 %a)
  %own = load i64, REF %field
  %total = add i64 %b, %own
  %j = add i64 %i, 1
  %more = icmp slt i64 %j, %size
  br i1 %more, label %loop, label %done
done:
  ret i64 %total
}

define void @add_row(REF %to, REF %from, double %factor, i64 %length) {
  br label %loop
loop:
  %i = phi i64 [0, %0], [%j, %loop]
  %p = getelementptr inbounds double, REF %to, i64 %i
  %q = getelementptr inbounds double, REF %from, i64 %i
  %x = load double, REF %p
  %y = load double, REF %q
  %scaled = fmul double %y, %factor
  %z = fadd double %x, %scaled
  store double %z, REF %p
  %j = add nsw i64 %i, 1
  %more = icmp slt i64 %j, %length
  br i1 %more, label %loop, label %done
done:
  ret void
}

; A nest of loops over rows, of which the inner one is vectorized.
define i64 @run_rows(REF %memory, i64 %size) {
  %length = lshr i64 %size, 7
  br label %loop
loop:
  %i = phi i64 [0, %0], [%j, %loop]
  %row = and i64 %i, 3
  %start = mul i64 %row, %length
  %first = getelementptr double, REF %memory, i64 1048576
  %to = getelementptr double, REF %first, i64 %start
  %from = getelementptr double, REF %first, i64 8256
  call void @add_row(REF %to, REF %from, double 0.5, i64 %length)
  %j = add i64 %i, 1
  %more = icmp slt i64 %j, 1000
  br i1 %more, label %loop, label %done
done:
  ret i64 %j
}

; A pointer that steps through an object.
define i64 @run_scan(REF %memory, i64 %size) {
  %end = getelementptr i8, REF %memory, i64 %size
  br label %loop
loop:
  %at = phi REF [%memory, %0], [%next, %loop]
  %hash = phi i64 [0, %0], [%mixed, %loop]
  %place = getelementptr i8, REF %at, i64 16
  %byte = load i8, REF %place
  %wide = zext i8 %byte to i64
  %scaled = mul i64 %hash, 31
  %mixed = add i64 %scaled, %wide
  %next = getelementptr i8, REF %at, i64 24
  %more = icmp ult REF %next, %end
  br i1 %more, label %loop, label %done
done:
  ret i64 %mixed
}

; A loop that copies references.
define i64 @run_copy(REF %memory, i64 %size) {
  %length = lshr i64 %size, 1
  br label %loop
loop:
  %i = phi i64 [0, %0], [%j, %loop]
  %k = add nsw i64 %i, 1500000
  %l = add nsw i64 %i, 1700100
  %p = getelementptr inbounds REF, REF %memory, i64 %k
  %q = getelementptr inbounds REF, REF %memory, i64 %l
  %item = load REF, REF %p
  store REF %item, REF %q
  %j = add nsw i64 %i, 1
  %more = icmp slt i64 %j, %length
  br i1 %more, label %loop, label %done
done:
  ret i64 %j
}

; What a collector has to stop: a loop under some frames, all with a reference. It ends when the memory's first word is set.
define i64 @spin(REF %memory, i64 %depth) {
  %is_deepest = icmp eq i64 %depth, 0
  br i1 %is_deepest, label %loop, label %deeper
deeper:
  %less = sub i64 %depth, 1
  call i64 @spin(REF %memory, i64 %less)
  br label %loop
loop:
  %turns = getelementptr i64, REF %memory, i64 16
  atomicrmw add REF %turns, i64 1 monotonic
  %ends = load atomic i64, REF %memory monotonic, align 8
  %goes_on = icmp eq i64 %ends, 0
  br i1 %goes_on, label %loop, label %done
done:
  ret i64 0
}

declare void @block()

define i64 @sleep(REF %memory, i64 %unused) {
  call void @block()
  %word = load volatile i64, REF %memory
  ret i64 %word
}
