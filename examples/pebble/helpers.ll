; Pebble's runtime. It is IR, so the optimizer inlines it into the code that the compiler builds.
; $value stands for `ptr addrspace(1)`, which a collector may move. value.rs describes what its bits mean.

@seen = external global i8
@problem = thread_local global ptr null
; The start and the end of the room that this thread has for new objects.
@buffer = thread_local global [2 x i64] zeroinitializer

@not_a_number = private constant [18 x i8] c"expected a number\00"
@not_a_list = private constant [16 x i8] c"expected a list\00"
@not_a_function = private constant [43 x i8] c"expected a function of that many arguments\00"
@bad_index = private constant [26 x i8] c"the index is out of range\00"
@bad_length = private constant [33 x i8] c"a list cannot have such a length\00"
@no_room = private constant [17 x i8] c"the heap is full\00"

declare $value @refill(ptr, i64)
declare void @llvm.trap()
declare double @llvm.sqrt.f64(double)
declare double @llvm.floor.f64(double)
declare i64 @llvm.fptosi.sat.i64.f64(double)
declare $value @llvm.ptrmask.p1.i64($value, i64)

; Nothing collects in a leaf. So its callers save no references, and it may take and give pointers into objects.
attributes #0 = { alwaysinline "gc-leaf-function" }

; A trap comes back to the host as an error with a backtrace.
define void @require(i1 %holds, ptr %problem) #0 {
  br i1 %holds, label %fine, label %raise
fine:
  ret void
raise:
  store volatile ptr %problem, ptr @problem
  call void @llvm.trap()
  unreachable
}

;; Taking values apart. `ptrtoaddr` is for the bits that no collection changes.

define i1 @is_integer($value %v) #0 {
  %bits = ptrtoaddr $value %v to i64
  %tag = lshr i64 %bits, 32
  %is = icmp eq i64 %tag, u0xFFF90000
  ret i1 %is
}

define i1 @is_below($value %v, i64 %bound) #0 {
  %bits = ptrtoaddr $value %v to i64
  %is = icmp ult i64 %bits, %bound
  ret i1 %is
}

define i1 @is_float($value %v) #0 { %is = call i1 @is_below($value %v, i64 u0xFFF9000000000000)  ret i1 %is }
define i1 @is_number($value %v) #0 { %is = call i1 @is_below($value %v, i64 u0xFFFA000000000000)  ret i1 %is }
define i1 @is_true($value %v) #0 { %is = call i1 @is_below($value %v, i64 -2)  ret i1 %is }

define i64 @as_integer($value %v) #0 {
  %bits = ptrtoaddr $value %v to i64
  %low = trunc i64 %bits to i32
  %integer = sext i32 %low to i64
  ret i64 %integer
}

define double @as_float($value %v) #0 { %bits = ptrtoaddr $value %v to i64  %f = bitcast i64 %bits to double  ret double %f }

; Without the tag of an integer, only one that is not negative is small.
define i64 @as_count($value %v) #0 { %bits = ptrtoaddr $value %v to i64  %n = xor i64 %bits, u0xFFF9000000000000  ret i64 %n }

define double @to_float($value %v) #0 {
  %is_float = call i1 @is_float($value %v)
  br i1 %is_float, label %float, label %other
float:
  %same = call double @as_float($value %v)
  ret double %same
other:
  %is_integer = call i1 @is_integer($value %v)
  call void @require(i1 %is_integer, ptr @not_a_number)
  %integer = call i64 @as_integer($value %v)
  %converted = sitofp i64 %integer to double
  ret double %converted
}

;; Making values. One that is counted from null is known to be no object.

define $value @immediate(i64 %bits) #0 { %v = getelementptr i8, $value null, i64 %bits  ret $value %v }
define $value @boolean(i1 %holds) #0 { %bits = select i1 %holds, i64 -3, i64 -2  %v = call $value @immediate(i64 %bits)  ret $value %v }
define $value @float(double %f) #0 { %bits = bitcast double %f to i64  %v = call $value @immediate(i64 %bits)  ret $value %v }

; What does not fit in 32 bits becomes a float.
define $value @integer(i64 %integer) #0 {
  %low = trunc i64 %integer to i32
  %kept = sext i32 %low to i64
  %fits = icmp eq i64 %kept, %integer
  br i1 %fits, label %small, label %large
small:
  %payload = and i64 %integer, u0xFFFFFFFF
  %tagged = or i64 %payload, u0xFFF9000000000000
  %exact = call $value @immediate(i64 %tagged)
  ret $value %exact
large:
  %float = sitofp i64 %integer to double
  %rounded = call $value @float(double %float)
  ret $value %rounded
}

;; Operators

; The bit that stands for a value's type in @seen.
define i8 @kind($value %v) #0 {
  %is_integer = call i1 @is_integer($value %v)
  %is_float = call i1 @is_float($value %v)
  %other = select i1 %is_float, i8 2, i8 4
  %kind = select i1 %is_integer, i8 1, i8 %other
  ret i8 %kind
}

; Applies an operator to any two values, and notes their types for specialize.rs.
define $value @operate(ptr %on_integers, ptr %on_floats, i64 %site, $value %a, $value %b) #0 {
  %left = call i8 @kind($value %a)
  %right = call i8 @kind($value %b)
  %high = shl i8 %left, 4
  %kinds = or i8 %high, %right
  %record = getelementptr i8, ptr @seen, i64 %site
  %before = load atomic i8, ptr %record monotonic, align 1
  %after = or i8 %before, %kinds
  store atomic i8 %after, ptr %record monotonic, align 1
  %are_integers = icmp eq i8 %kinds, u0x11
  br i1 %are_integers, label %integers, label %floats
integers:
  %i = call i64 @as_integer($value %a)
  %j = call i64 @as_integer($value %b)
  %exact = call $value %on_integers(i64 %i, i64 %j)
  ret $value %exact
floats:
  %x = call double @to_float($value %a)
  %y = call double @to_float($value %b)
  %rounded = call $value %on_floats(double %x, double %y)
  ret $value %rounded
}

define $value @"integer +"(i64 %a, i64 %b) #0 { %r = add i64 %a, %b  %v = call $value @integer(i64 %r)  ret $value %v }
define $value @"integer -"(i64 %a, i64 %b) #0 { %r = sub i64 %a, %b  %v = call $value @integer(i64 %r)  ret $value %v }
define $value @"integer *"(i64 %a, i64 %b) #0 { %r = mul i64 %a, %b  %v = call $value @integer(i64 %r)  ret $value %v }
define $value @"integer <"(i64 %a, i64 %b) #0 { %r = icmp slt i64 %a, %b  %v = call $value @boolean(i1 %r)  ret $value %v }
define $value @"integer <="(i64 %a, i64 %b) #0 { %r = icmp sle i64 %a, %b  %v = call $value @boolean(i1 %r)  ret $value %v }

define $value @"integer /"(i64 %a, i64 %b) #0 {
  %x = sitofp i64 %a to double
  %y = sitofp i64 %b to double
  %v = call $value @"float /"(double %x, double %y)
  ret $value %v
}

define $value @"integer %"(i64 %a, i64 %b) #0 {
  %is_zero = icmp eq i64 %b, 0
  br i1 %is_zero, label %undefined, label %divide
divide:
  %rest = srem i64 %a, %b
  %v = call $value @integer(i64 %rest)
  ret $value %v
undefined:
  %nan = call $value @immediate(i64 u0x7FF8000000000000)
  ret $value %nan
}

define $value @"float +"(double %a, double %b) #0 { %r = fadd double %a, %b  %v = call $value @float(double %r)  ret $value %v }
define $value @"float -"(double %a, double %b) #0 { %r = fsub double %a, %b  %v = call $value @float(double %r)  ret $value %v }
define $value @"float *"(double %a, double %b) #0 { %r = fmul double %a, %b  %v = call $value @float(double %r)  ret $value %v }
define $value @"float /"(double %a, double %b) #0 { %r = fdiv double %a, %b  %v = call $value @float(double %r)  ret $value %v }
define $value @"float %"(double %a, double %b) #0 { %r = frem double %a, %b  %v = call $value @float(double %r)  ret $value %v }
define $value @"float <"(double %a, double %b) #0 { %r = fcmp olt double %a, %b  %v = call $value @boolean(i1 %r)  ret $value %v }
define $value @"float <="(double %a, double %b) #0 { %r = fcmp ole double %a, %b  %v = call $value @boolean(i1 %r)  ret $value %v }

; Numbers are equal by value, and anything else only to itself.
define $value @equal($value %a, $value %b) #0 {
  %a_is_float = call i1 @is_float($value %a)
  %b_is_float = call i1 @is_float($value %b)
  %has_float = or i1 %a_is_float, %b_is_float
  br i1 %has_float, label %mixed, label %by_identity
mixed:
  %a_is_number = call i1 @is_number($value %a)
  %b_is_number = call i1 @is_number($value %b)
  %are_numbers = and i1 %a_is_number, %b_is_number
  br i1 %are_numbers, label %by_value, label %by_identity
by_value:
  %x = call double @to_float($value %a)
  %y = call double @to_float($value %b)
  %alike = fcmp oeq double %x, %y
  %equality = call $value @boolean(i1 %alike)
  ret $value %equality
by_identity:
  %same = icmp eq $value %a, %b
  %identity = call $value @boolean(i1 %same)
  ret $value %identity
}

define $value @not($value %v) #0 {
  %is_true = call i1 @is_true($value %v)
  %is_false = xor i1 %is_true, true
  %opposite = call $value @boolean(i1 %is_false)
  ret $value %opposite
}

;; Globals are atomic, so that a loop in the background sees an assignment at the prompt.

define $value @get_global(ptr %global) #0 { %v = load atomic $value, ptr %global acquire, align 8  ret $value %v }
define void @set_global(ptr %global, $value %v) #0 { store atomic $value %v, ptr %global release, align 8  ret void }

;; An object is its length followed by its items. A closure's are its code, its arity, and what it has captured.

; The buffer is zeroed, so the items are floats at first. It is volatile, since a collection empties it.
define $value @new(i64 %tag, i64 %length) alwaysinline gc "statepoint-example" {
  %words = add i64 %length, 1
  %bytes = mul i64 %words, 8
  %start = load volatile i64, ptr @buffer
  %limit = load volatile i64, ptr getelementptr (i64, ptr @buffer, i64 1)
  %end = add i64 %start, %bytes
  %fits = icmp ule i64 %end, %limit
  br i1 %fits, label %quick, label %slow
quick:
  store volatile i64 %end, ptr @buffer
  br label %done
slow:
  %room = call $value @refill(ptr @buffer, i64 %words)
  %elsewhere = ptrtoint $value %room to i64
  %has_room = icmp ne i64 %elsewhere, 0
  call void @require(i1 %has_room, ptr @no_room)
  br label %done
done:
  %address = phi i64 [%start, %quick], [%elsewhere, %slow]
  %header = inttoptr i64 %address to ptr
  store i64 %length, ptr %header
  %tagged = or i64 %address, %tag
  %v = inttoptr i64 %tagged to $value
  ret $value %v
}

; The place of an item, unchecked. The length is at -1.
define $value @place($value %v, i64 %position) #0 {
  %object = call $value @llvm.ptrmask.p1.i64($value %v, i64 u0x0000FFFFFFFFFFFF)
  %place = getelementptr { i64, [0 x i64] }, $value %object, i64 0, i32 1, i64 %position
  ret $value %place
}

; A word of an object that must have this tag.
define i64 @word($value %v, i64 %tag, i64 %position, ptr %problem) #0 {
  %bits = ptrtoaddr $value %v to i64
  %own = lshr i64 %bits, 48
  %fits = icmp eq i64 %own, %tag
  call void @require(i1 %fits, ptr %problem)
  %place = call $value @place($value %v, i64 %position)
  %word = load i64, $value %place
  ret i64 %word
}

define $value @item($value %list, $value %index) #0 {
  %length = call i64 @word($value %list, i64 u0xFFFA, i64 -1, ptr @not_a_list)
  %position = call i64 @as_count($value %index)
  %is_inside = icmp ult i64 %position, %length
  call void @require(i1 %is_inside, ptr @bad_index)
  %place = call $value @place($value %list, i64 %position)
  ret $value %place
}

define ptr @code($value %closure, i64 %arguments) #0 {
  %arity = call i64 @word($value %closure, i64 u0xFFFB, i64 1, ptr @not_a_function)
  %fits = icmp eq i64 %arity, %arguments
  call void @require(i1 %fits, ptr @not_a_function)
  %place = call $value @place($value %closure, i64 0)
  %code = load ptr, $value %place
  ret ptr %code
}

; What a thread of `spawn` runs.
define $value @start($value %closure) gc "statepoint-example" {
  %code = call ptr @code($value %closure, i64 0)
  %result = call $value %code($value %closure)
  ret $value %result
}

;; Functions that a program can call. Each is named after the number of its parameters, as a program's own are.

define $value @"list/2"($value %count, $value %filling) gc "statepoint-example" {
entry:
  %length = call i64 @as_count($value %count)
  %is_length = icmp ult i64 %length, u0x80000000
  call void @require(i1 %is_length, ptr @bad_length)
  %list = call $value @new(i64 u0xFFFA000000000000, i64 %length)
  br label %test
test:
  %at = phi i64 [0, %entry], [%next, %fill]
  %is_full = icmp eq i64 %at, %length
  br i1 %is_full, label %done, label %fill
fill:
  %place = call $value @place($value %list, i64 %at)
  store $value %filling, $value %place
  %next = add i64 %at, 1
  br label %test
done:
  ret $value %list
}

define $value @"len/1"($value %list) #0 {
  %length = call i64 @word($value %list, i64 u0xFFFA, i64 -1, ptr @not_a_list)
  %count = call $value @integer(i64 %length)
  ret $value %count
}

define $value @"sqrt/1"($value %v) #0 {
  %float = call double @to_float($value %v)
  %root = call double @llvm.sqrt.f64(double %float)
  %result = call $value @float(double %root)
  ret $value %result
}

define $value @"floor/1"($value %v) #0 {
  %float = call double @to_float($value %v)
  %whole = call double @llvm.floor.f64(double %float)
  %integer = call i64 @llvm.fptosi.sat.i64.f64(double %whole)
  %back = sitofp i64 %integer to double
  %is_exact = fcmp oeq double %back, %whole
  %as_integer = call $value @integer(i64 %integer)
  %as_float = call $value @float(double %whole)
  %result = select i1 %is_exact, $value %as_integer, $value %as_float
  ret $value %result
}
