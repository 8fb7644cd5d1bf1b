; Pebble's runtime. It is IR, so the optimizer inlines it into the code that the compiler builds.
; value.rs describes how a value fits in an i64.

@seen = external global i8
@problem = thread_local global ptr null

@not_a_number = private constant [18 x i8] c"expected a number\00"
@not_a_list = private constant [16 x i8] c"expected a list\00"
@bad_index = private constant [26 x i8] c"the index is out of range\00"
@bad_length = private constant [33 x i8] c"a list cannot have such a length\00"

declare ptr @malloc(i64)
declare void @llvm.trap()
declare double @llvm.sqrt.f64(double)
declare double @llvm.floor.f64(double)
declare i64 @llvm.fptosi.sat.i64.f64(double)

; A trap comes back to the host as an error with a backtrace.
define void @require(i1 %holds, ptr %problem) alwaysinline {
  br i1 %holds, label %fine, label %raise
fine:
  ret void
raise:
  store volatile ptr %problem, ptr @problem
  call void @llvm.trap()
  unreachable
}

;; Taking values apart

define i1 @is_integer(i64 %value) {
  %tag = lshr i64 %value, 32
  %is = icmp eq i64 %tag, u0xFFF90000
  ret i1 %is
}

define i1 @is_float(i64 %value) {
  %is = icmp ult i64 %value, u0xFFF9000000000000
  ret i1 %is
}

define i1 @is_number(i64 %value) {
  %is = icmp ult i64 %value, u0xFFFA000000000000
  ret i1 %is
}

define i1 @is_true(i64 %value) {
  %is = icmp ult i64 %value, -2
  ret i1 %is
}

define i64 @as_integer(i64 %value) {
  %low = trunc i64 %value to i32
  %integer = sext i32 %low to i64
  ret i64 %integer
}

define double @to_float(i64 %value) alwaysinline {
  %is_float = call i1 @is_float(i64 %value)
  br i1 %is_float, label %float, label %other
float:
  %same = bitcast i64 %value to double
  ret double %same
other:
  %is_integer = call i1 @is_integer(i64 %value)
  call void @require(i1 %is_integer, ptr @not_a_number)
  %integer = call i64 @as_integer(i64 %value)
  %converted = sitofp i64 %integer to double
  ret double %converted
}

;; Making values

define i64 @boolean(i1 %holds) {
  %value = select i1 %holds, i64 -3, i64 -2
  ret i64 %value
}

define i64 @float(double %float) {
  %value = bitcast double %float to i64
  ret i64 %value
}

; What does not fit in 32 bits becomes a float.
define i64 @integer(i64 %integer) alwaysinline {
  %kept = call i64 @as_integer(i64 %integer)
  %fits = icmp eq i64 %kept, %integer
  br i1 %fits, label %small, label %large
small:
  %low = and i64 %integer, u0xFFFFFFFF
  %tagged = or i64 %low, u0xFFF9000000000000
  ret i64 %tagged
large:
  %float = sitofp i64 %integer to double
  %value = call i64 @float(double %float)
  ret i64 %value
}

;; Operators

; The bit that stands for a value's type in @seen.
define i8 @kind(i64 %value) alwaysinline {
  %is_integer = call i1 @is_integer(i64 %value)
  %is_float = call i1 @is_float(i64 %value)
  %other = select i1 %is_float, i8 2, i8 4
  %kind = select i1 %is_integer, i8 1, i8 %other
  ret i8 %kind
}

; Applies an operator to any two values, and notes their types for specialize.rs.
define i64 @operate(ptr %on_integers, ptr %on_floats, i64 %site, i64 %a, i64 %b) alwaysinline {
  %left = call i8 @kind(i64 %a)
  %right = call i8 @kind(i64 %b)
  %high = shl i8 %left, 4
  %kinds = or i8 %high, %right
  %record = getelementptr i8, ptr @seen, i64 %site
  %before = load atomic i8, ptr %record monotonic, align 1
  %after = or i8 %before, %kinds
  store atomic i8 %after, ptr %record monotonic, align 1
  %are_integers = icmp eq i8 %kinds, u0x11
  br i1 %are_integers, label %integers, label %floats
integers:
  %i = call i64 @as_integer(i64 %a)
  %j = call i64 @as_integer(i64 %b)
  %exact = call i64 %on_integers(i64 %i, i64 %j)
  ret i64 %exact
floats:
  %x = call double @to_float(i64 %a)
  %y = call double @to_float(i64 %b)
  %rounded = call i64 %on_floats(double %x, double %y)
  ret i64 %rounded
}

define i64 @"integer +"(i64 %a, i64 %b) { %r = add i64 %a, %b  %v = call i64 @integer(i64 %r)  ret i64 %v }
define i64 @"integer -"(i64 %a, i64 %b) { %r = sub i64 %a, %b  %v = call i64 @integer(i64 %r)  ret i64 %v }
define i64 @"integer *"(i64 %a, i64 %b) { %r = mul i64 %a, %b  %v = call i64 @integer(i64 %r)  ret i64 %v }
define i64 @"integer <"(i64 %a, i64 %b) { %r = icmp slt i64 %a, %b  %v = call i64 @boolean(i1 %r)  ret i64 %v }
define i64 @"integer <="(i64 %a, i64 %b) { %r = icmp sle i64 %a, %b  %v = call i64 @boolean(i1 %r)  ret i64 %v }

define i64 @"integer /"(i64 %a, i64 %b) alwaysinline {
  %x = sitofp i64 %a to double
  %y = sitofp i64 %b to double
  %value = call i64 @"float /"(double %x, double %y)
  ret i64 %value
}

define i64 @"integer %"(i64 %a, i64 %b) alwaysinline {
  %is_zero = icmp eq i64 %b, 0
  br i1 %is_zero, label %undefined, label %divide
divide:
  %rest = srem i64 %a, %b
  %value = call i64 @integer(i64 %rest)
  ret i64 %value
undefined:
  ret i64 u0x7FF8000000000000
}

define i64 @"float +"(double %a, double %b) { %r = fadd double %a, %b  %v = call i64 @float(double %r)  ret i64 %v }
define i64 @"float -"(double %a, double %b) { %r = fsub double %a, %b  %v = call i64 @float(double %r)  ret i64 %v }
define i64 @"float *"(double %a, double %b) { %r = fmul double %a, %b  %v = call i64 @float(double %r)  ret i64 %v }
define i64 @"float /"(double %a, double %b) { %r = fdiv double %a, %b  %v = call i64 @float(double %r)  ret i64 %v }
define i64 @"float %"(double %a, double %b) { %r = frem double %a, %b  %v = call i64 @float(double %r)  ret i64 %v }
define i64 @"float <"(double %a, double %b) { %r = fcmp olt double %a, %b  %v = call i64 @boolean(i1 %r)  ret i64 %v }
define i64 @"float <="(double %a, double %b) { %r = fcmp ole double %a, %b  %v = call i64 @boolean(i1 %r)  ret i64 %v }

; Numbers are equal by value, and anything else only to itself.
define i64 @equal(i64 %a, i64 %b) alwaysinline {
  %a_is_float = call i1 @is_float(i64 %a)
  %b_is_float = call i1 @is_float(i64 %b)
  %has_float = or i1 %a_is_float, %b_is_float
  br i1 %has_float, label %mixed, label %by_identity
mixed:
  %a_is_number = call i1 @is_number(i64 %a)
  %b_is_number = call i1 @is_number(i64 %b)
  %are_numbers = and i1 %a_is_number, %b_is_number
  br i1 %are_numbers, label %by_value, label %by_identity
by_value:
  %x = call double @to_float(i64 %a)
  %y = call double @to_float(i64 %b)
  %alike = fcmp oeq double %x, %y
  %equality = call i64 @boolean(i1 %alike)
  ret i64 %equality
by_identity:
  %same = icmp eq i64 %a, %b
  %identity = call i64 @boolean(i1 %same)
  ret i64 %identity
}

define i64 @not(i64 %value) {
  %is_false = icmp uge i64 %value, -2
  %opposite = call i64 @boolean(i1 %is_false)
  ret i64 %opposite
}

;; Globals are atomic, so that a loop in the background sees an assignment at the prompt.

define i64 @get_global(ptr %global) { %value = load atomic i64, ptr %global acquire, align 8  ret i64 %value }
define void @set_global(ptr %global, i64 %value) { store atomic i64 %value, ptr %global release, align 8  ret void }

;; A list is its length followed by its items. Nothing frees one.

define ptr @as_list(i64 %value) alwaysinline {
  %tag = lshr i64 %value, 48
  %is_list = icmp eq i64 %tag, u0xFFFA
  call void @require(i1 %is_list, ptr @not_a_list)
  %address = and i64 %value, u0x0000FFFFFFFFFFFF
  %list = inttoptr i64 %address to ptr
  ret ptr %list
}

define ptr @item(i64 %value, i64 %index) alwaysinline {
  %list = call ptr @as_list(i64 %value)
  %length = load i64, ptr %list
  ; Without the tag of an integer, only a position in the list is below its length.
  %position = xor i64 %index, u0xFFF9000000000000
  %is_inside = icmp ult i64 %position, %length
  call void @require(i1 %is_inside, ptr @bad_index)
  %item = getelementptr { i64, [0 x i64] }, ptr %list, i64 0, i32 1, i64 %position
  ret ptr %item
}

;; Functions that a program can call. Each is named after the number of its parameters, as a program's own are.

define i64 @"list/2"(i64 %count, i64 %filling) {
entry:
  %length = xor i64 %count, u0xFFF9000000000000
  %is_length = icmp ult i64 %length, u0x80000000
  call void @require(i1 %is_length, ptr @bad_length)
  %words = add i64 %length, 1
  %bytes = mul i64 %words, 8
  %list = call ptr @malloc(i64 %bytes)
  %has_room = icmp ne ptr %list, null
  call void @require(i1 %has_room, ptr @bad_length)
  br label %fill
fill:
  %at = phi i64 [0, %entry], [%next, %fill]
  %word = getelementptr i64, ptr %list, i64 %at
  store i64 %filling, ptr %word
  %next = add i64 %at, 1
  %is_full = icmp eq i64 %next, %words
  br i1 %is_full, label %done, label %fill
done:
  store i64 %length, ptr %list
  %address = ptrtoint ptr %list to i64
  %value = or i64 %address, u0xFFFA000000000000
  ret i64 %value
}

define i64 @"len/1"(i64 %value) {
  %list = call ptr @as_list(i64 %value)
  %length = load i64, ptr %list
  %count = call i64 @integer(i64 %length)
  ret i64 %count
}

define i64 @"sqrt/1"(i64 %value) {
  %float = call double @to_float(i64 %value)
  %root = call double @llvm.sqrt.f64(double %float)
  %result = call i64 @float(double %root)
  ret i64 %result
}

define i64 @"floor/1"(i64 %value) {
  %float = call double @to_float(i64 %value)
  %whole = call double @llvm.floor.f64(double %float)
  %integer = call i64 @llvm.fptosi.sat.i64.f64(double %whole)
  %back = sitofp i64 %integer to double
  %is_exact = fcmp oeq double %back, %whole
  %as_integer = call i64 @integer(i64 %integer)
  %as_float = call i64 @float(double %whole)
  %result = select i1 %is_exact, i64 %as_integer, i64 %as_float
  ret i64 %result
}
