; The second loop starts at the first one's `%i - 1`, so its prefix uses %i, which nothing else uses after its loop.
define i64 @entry(i64 %x) {
start:
  %low = and i64 %x, 255
  %top = add i64 %low, 900
  br label %first
first:
  %i = phi i64 [ %top, %start ], [ %i.next, %first.latch ]
  %i.next = add i64 %i, -1
  %is.empty = icmp eq i64 %i.next, %x
  br i1 %is.empty, label %done, label %first.latch
first.latch:
  %more = icmp ugt i64 %i.next, 500
  br i1 %more, label %first, label %second
second:
  %j = phi i64 [ %i.next, %first.latch ], [ %j.next, %second.latch ]
  %j.next = add i64 %j, -1
  %is.found = icmp eq i64 %j.next, %x
  br i1 %is.found, label %done, label %second.latch
second.latch:
  %again = icmp ugt i64 %j.next, 5
  br i1 %again, label %second, label %done
done:
  %way = phi i64 [ 1, %first ], [ 2, %second ], [ 3, %second.latch ]
  ret i64 %way
}
