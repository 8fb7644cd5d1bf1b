; Three kernels as a simple front end emits them: variables in memory, and a call for every small step.

define i64 @salt() {
  ret i64 1
}

define internal i64 @modulo(i64 %x, i64 %m) {
  %r = urem i64 %x, %m
  ret i64 %r
}

define internal i64 @quotient(i64 %x, i64 %m) {
  %q = udiv i64 %x, %m
  ret i64 %q
}

define internal i64 @collatz_step(i64 %n) {
  %parity = call i64 @modulo(i64 %n, i64 2)
  %even = icmp eq i64 %parity, 0
  br i1 %even, label %halve, label %triple
halve:
  %half = call i64 @quotient(i64 %n, i64 2)
  ret i64 %half
triple:
  %tripled = mul i64 %n, 3
  %next = add i64 %tripled, 1
  ret i64 %next
}

define i64 @collatz(i64 %start) {
  %n = alloca i64
  %steps = alloca i64
  store i64 %start, ptr %n
  store i64 0, ptr %steps
  br label %test
test:
  %now = load i64, ptr %n
  %count = load i64, ptr %steps
  %done = icmp ule i64 %now, 1
  br i1 %done, label %end, label %step
step:
  %next = call i64 @collatz_step(i64 %now)
  store i64 %next, ptr %n
  %more = add i64 %count, 1
  store i64 %more, ptr %steps
  br label %test
end:
  ret i64 %count
}

define i64 @digit_sum(i64 %x) {
  %last = call i64 @modulo(i64 %x, i64 10)
  %rest = call i64 @quotient(i64 %x, i64 10)
  %done = icmp eq i64 %rest, 0
  br i1 %done, label %end, label %more
more:
  %others = call i64 @digit_sum(i64 %rest)
  %sum = add i64 %last, %others
  ret i64 %sum
end:
  ret i64 %last
}

define i64 @shuffle(i64 %seed) {
entry:
  br label %round
round:
  %state = phi i64 [ %seed, %entry ], [ %next, %round ]
  %count = phi i64 [ 0, %entry ], [ %counted, %round ]
  %scaled = mul i64 %state, 48271
  %next = call i64 @modulo(i64 %scaled, i64 4294967296)
  %counted = add i64 %count, 1
  %again = icmp ult i64 %counted, 50
  br i1 %again, label %round, label %end
end:
  ret i64 %next
}

define i64 @score(i64 %x) {
  %steps = call i64 @collatz(i64 %x)
  %mixed = call i64 @shuffle(i64 %x)
  %digits = call i64 @digit_sum(i64 %mixed)
  %sum = add i64 %steps, %digits
  %salt = call i64 @salt()
  %score = mul i64 %sum, %salt
  ret i64 %score
}
