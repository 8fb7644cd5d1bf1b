; The functions whose meaning never changes. They are still optimized, reverted and published again.
;
; Every function here and in the subjects takes an input and an effort. It returns the stamp of some version
; for that input, or 0 if it saw a promise broken. For one input, stamps grow with their versions.

; The latest version of @leaf whose commit has returned.
@leaf.floor = external global i64

declare i64 @leaf(i64, i64)
declare i64 @ring.first(i64, i64)
declare i64 @ring.middle(i64, i64)
declare i64 @call_back(ptr, i64)
declare i32 @start_thread(ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)

define i64 @stamp(i64 %version, i64 %x) {
  %high = shl i64 %version, 16
  %product = mul i64 %version, %x
  %low = and i64 %product, 65535
  %stamp = or i64 %high, %low
  ret i64 %stamp
}

; The later of two stamps, unless it is the older.
define i64 @in_order(i64 %earlier, i64 %later) {
  %is_older = icmp ult i64 %later, %earlier
  %is_broken = icmp eq i64 %earlier, 0
  %is_wrong = or i1 %is_older, %is_broken
  %result = select i1 %is_wrong, i64 0, i64 %later
  ret i64 %result
}

define i64 @inliner(i64 %x, i64 %effort) {
  %result = call i64 @leaf(i64 %x, i64 %effort)
  ret i64 %result
}

; A long loop, which moves up a tier and inlines @leaf while it runs.
define i64 @spin(i64 %x, i64 %effort) {
entry:
  br label %again
again:
  %round = phi i64 [0, %entry], [%next, %again]
  %last = phi i64 [1, %entry], [%result, %again]
  %floor = load atomic i64, ptr @leaf.floor seq_cst, align 8
  %least = call i64 @stamp(i64 %floor, i64 %x)
  %seen = call i64 @inliner(i64 %x, i64 0)
  %fresh = call i64 @in_order(i64 %least, i64 %seen)
  %result = call i64 @in_order(i64 %last, i64 %fresh)
  %next = add i64 %round, 1
  %more = icmp ult i64 %round, %effort
  br i1 %more, label %again, label %done
done:
  ret i64 %result
}

; Once one member of the ring has been seen in a version, no member may be seen in an older one.
define i64 @sweep(i64 %x, i64 %effort) {
entry:
  br label %again
again:
  %round = phi i64 [0, %entry], [%next, %again]
  %last = phi i64 [1, %entry], [%result, %again]
  %first = call i64 @ring.first(i64 %x, i64 1)
  %middle = call i64 @ring.middle(i64 %x, i64 0)
  %so_far = call i64 @in_order(i64 %last, i64 %first)
  %result = call i64 @in_order(i64 %so_far, i64 %middle)
  %next = add i64 %round, 1
  %more = icmp ult i64 %round, %effort
  br i1 %more, label %again, label %done
done:
  ret i64 %result
}

define i64 @relay(i64 %x, i64 %effort) {
  %result = call i64 @call_back(ptr @spin, i64 %x)
  ret i64 %result
}

define ptr @work(ptr %argument) {
  %x = ptrtoint ptr %argument to i64
  %stamp = call i64 @spin(i64 %x, i64 1000)
  %result = inttoptr i64 %stamp to ptr
  ret ptr %result
}

define i64 @spawn(i64 %x, i64 %effort) {
  %place = alloca i64
  %argument = inttoptr i64 %x to ptr
  %status = call i32 @start_thread(ptr %place, ptr @work, ptr %argument)
  %has_started = icmp eq i32 %status, 0
  br i1 %has_started, label %join, label %alone
join:
  %thread = load i64, ptr %place
  call i32 @pthread_join(i64 %thread, ptr %place)
  %result = load i64, ptr %place
  ret i64 %result
alone:
  %own = call i64 @spin(i64 %x, i64 0)
  ret i64 %own
}
