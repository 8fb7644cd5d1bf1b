// The ways into and out of JIT code. ../arch/trampolines.rs says what each is for.
//
// Any call may change x16 and x17, and a routine that has opened its frame has x30 too. x17 is the scratch register
// that the Rust side sees.
//
// Memory is weakly ordered here. For each of these, tests/models has a check that fails without it.
// - A thread's state is stored with `stlr`. Whoever finds it parked then finds its frames, and may free what it has left.
// - Its attention is loaded with `ldar`. If a collector has come and gone meanwhile, it finds the references as moved.
// - A slot is loaded with `ldar`. Whoever runs one member of a group then finds the others as new.
// Nothing has to order a store of the state before the load of the attention: a census fences all threads for that.

.macro SYMBOL name
    .globl \name
    .hidden \name
\name:
.endm

// The hint is `bti c`, for a process that checks the targets of indirect branches.
.macro ROUTINE name
    .p2align 4
    .type \name, %function
    SYMBOL \name
    .cfi_startproc
    hint #34
.endm

// Clearing x30 tells the handler of a fault that the frame is open.
.macro OPEN_FRAME
    stp x29, x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
    mov x30, xzr
.endm

// Closes the frame, and ends with this instruction. What follows still has the frame.
.macro LEAVE instruction:vararg
    .cfi_remember_state
    mov sp, x29
    ldp x29, x30, [sp], #16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    \instruction
    .cfi_restore_state
.endm

.macro LOAD_THREAD register, spare
    adrp \register, :gottprel:jit_host_thread
    ldr \register, [\register, :gottprel_lo12:jit_host_thread]
    mrs \spare, tpidr_el0
    ldr \register, [\spare, \register]
.endm

// The frame of an entry, and of a bridge's routine.
.set FORMER_STATE, -{SAVED_STATE}
.set TARGET, FORMER_STATE - 8
.set FORMER_ANCHOR, -{SAVED_ANCHOR}

.macro OPEN_STUB_FRAME
    OPEN_FRAME
    sub sp, sp, #{SAVED_ANCHOR}
.endm

// Given the thread's record in x16. Others may be reading its anchor. The frame says whether they may use it, so that
// comes last, and releases.
.macro SET_ANCHOR frame, pc, spare
    str \pc, [x16, #{ANCHOR_PC}]
    add \spare, x16, #{ANCHOR_FRAME}
    stlr \frame, [\spare]
.endm

// Applies `stp` or `ldp` to each register that a C function may change.
.macro EACH_REGISTER operation
    .set AT, 0
    .irp pair, "q0, q1", "q2, q3", "q4, q5", "q6, q7", "q8, q9", "q10, q11", "q12, q13", "q14, q15"
    \operation \pair, [sp, #AT]
    .set AT, AT + 32
    .endr
    .irp pair, "q16, q17", "q18, q19", "q20, q21", "q22, q23", "q24, q25", "q26, q27", "q28, q29", "q30, q31"
    \operation \pair, [sp, #AT]
    .set AT, AT + 32
    .endr
    add x16, sp, #AT
    .set AT, 0
    .irp pair, "x17, x18", "x0, x1", "x2, x3", "x4, x5", "x6, x7", "x8, x9", "x10, x11", "x12, x13", "x14, x15"
    \operation \pair, [x16, #AT]
    .set AT, AT + 16
    .endr
.endm

// Calls `routine(x29, &mut x17)` and changes no other register but x16 and x30.
// If the routine answers with the frame of a host call, that call returns at once.
.macro PRESERVING routine
    sub sp, sp, #(32 * 16 + 18 * 8)
    EACH_REGISTER stp
    mov x0, x29
    mov x1, x16
    bl \routine
    cbnz x0, jit_host_escape
    EACH_REGISTER ldp
    add sp, sp, #(32 * 16 + 18 * 8)
.endm

// Leaves the thread's record, attached, in x16, and keeps its state and its anchor in the frame.
.macro ATTACH
21: LOAD_THREAD x16, x30
    ldr x30, [x16, #{STATE}]
    cmp x30, #{UNATTACHED}
    b.eq 20f
    stp xzr, x30, [x29, #TARGET]
    ldr x30, [x16, #{ANCHOR_FRAME}]
    stur x30, [x29, #FORMER_ANCHOR]
    ldr x30, [x16, #{ANCHOR_PC}]
    stur x30, [x29, #FORMER_ANCHOR + 8]
.endm

// The rest of ATTACH, which goes somewhere after it.
.macro ATTACH_FIRST_TIME
20: PRESERVING {attach}
    b 21b
.endm

// Given the thread's record in x16.
.macro START_RUNNING spare
    mov \spare, #{RUNNING}
    stlr \spare, [x16]
.endm

// Given the thread's record in x16, goes on only if the thread has something to attend to. One that has to fence for
// itself does so, and looks again.
.macro UNLESS_NEEDED spare, back
    add \spare, x16, #{ATTENTION}
    ldar \spare, [\spare]
    cbz \spare, \back
    dmb ish
    add \spare, x16, #{ATTENTION}
    ldar \spare, [\spare]
    cmp \spare, #{FENCES}
    b.eq \back
.endm

// Given a function's STACK_BYTES in x17, leaves there how many bytes of arguments to repeat for this call.
.macro COUNT_ARGUMENTS if_unknown
    cmp w17, #{VARIADIC}
    b.ne 1f
    PRESERVING {measure_caller}
    cmp w17, #{VARIADIC}
    b.eq \if_unknown
1:
.endm

// Pushes so many bytes from 16 above an address. None is aligned beyond 16.
.macro REPEAT_ARGUMENTS count, from
    cbz \count, 2f
1:  add x16, \from, \count
    ldp x16, x30, [x16]
    stp x16, x30, [sp, #-16]!
    subs \count, \count, #16
    b.ne 1b
2:
.endm

// An overflow in the runtime's own code would be fatal. So if that might not fit, this faults before it starts, with
// the return address still in x30. The thread's record is in x16.
.macro ENSURE_ROOM
    ldr x16, [x16, #{STACK_START}]
    sub x17, sp, x16
    cmp x17, #{ROOM}
    b.hi 40f
    ldur xzr, [x16, #-8]
40:
.endm

// Both kinds of entry keep the thread's former state in their frame. Coroutines end their calls in any order and on any
// thread, so a stack pointer still holds only if it lies above this frame, on this thread's own stack. Otherwise the
// frame stands in for it: on another stack, that keeps all code.
.macro RESTORE_STATE frame
    LOAD_THREAD x16, x17
    ldp x17, x30, [\frame, #FORMER_ANCHOR]
    SET_ANCHOR x17, x30, x30
    ldur x17, [\frame, #FORMER_STATE]
    cmp x17, \frame
    b.lo 7f
    ldr x30, [x16, #{STACK_START}]
    cmp \frame, x30
    b.lo 7f
    ldr x30, [x16, #{STACK_END}]
    cmp x17, x30
    b.ls 8f
7:  ldr x30, [x16, #{STATE}]
    cmp x30, #{UNATTACHED}
    b.eq 9f
    cmp x17, #{RUNNING}
    csel x17, x17, \frame, eq
8:  stlr x17, [x16]
9:
.endm

// Applies `stp` or `ldp` to what a callee keeps, in the frame of a host call.
.set HOST_FRAME_BYTES, {SAVED_ANCHOR} + 18 * 8
.macro EACH_KEPT_REGISTER operation
    .set AT, -HOST_FRAME_BYTES
    .irp pair, "x19, x20", "x21, x22", "x23, x24", "x25, x26", "x27, x28", "d8, d9", "d10, d11", "d12, d13", "d14, d15"
    \operation \pair, [x29, #AT]
    .set AT, AT + 16
    .endr
.endm

.pushsection .tdata.jit_host_thread, "awT", %progbits
    .p2align 3
    .type jit_host_thread, %tls_object
SYMBOL jit_host_thread
    .quad {unattached}
.popsection

.pushsection .text.jit_host_trampolines, "ax", %progbits
    .p2align 4
SYMBOL jit_host_trampolines_start

// Its argument on the stack points to the slot, x8 and the callee's own arguments on the stack.
ROUTINE jit_host_enter_from_host
    .cfi_personality {PC_RELATIVE}, jit_host_personality
    OPEN_FRAME
    sub sp, sp, #HOST_FRAME_BYTES
    EACH_KEPT_REGISTER stp
    ldr x10, [x29, #16]
    ldp x17, x8, [x10]
    ATTACH
    ldrb w9, [x17, #{HAS_SAFEPOINTS}]
    cbz w9, 3f
    START_RUNNING x9
3:  UNLESS_NEEDED x9, 4f
5:  PRESERVING {admit}
    b 6f
    ATTACH_FIRST_TIME
4:  ldr w9, [x17, #{CLOSED}]
    cbnz w9, 5b
6:  ldr w9, [x17, #{STACK_BYTES}]
    REPEAT_ARGUMENTS x9, x10
    ldar x16, [x17]
    blr x16
SYMBOL jit_host_return_to_host
    fmov x1, d0
    RESTORE_STATE x29
    LEAVE ret
SYMBOL jit_host_escape
    mov x29, x0
    sub sp, x29, #HOST_FRAME_BYTES
    EACH_KEPT_REGISTER ldp
    b jit_host_return_to_host
    .cfi_endproc

ROUTINE jit_host_enter_from_native
    .cfi_personality {PC_RELATIVE}, jit_host_personality
    OPEN_STUB_FRAME
    ATTACH
    ldrb w30, [x17, #{HAS_SAFEPOINTS}]
    cbz w30, 5f
    START_RUNNING x30
    UNLESS_NEEDED x30, 3f
    PRESERVING {answer}
3:  ldar x16, [x17]
    stur x16, [x29, #TARGET]
    ldr w17, [x17, #{STACK_BYTES}]
    COUNT_ARGUMENTS 4f
    REPEAT_ARGUMENTS x17, x29
    ldur x16, [x29, #TARGET]
    blr x16
SYMBOL jit_host_return_to_native
6:  RESTORE_STATE x29
    LEAVE ret
    ATTACH_FIRST_TIME
    // Nobody knows how many arguments to repeat, so the thread counts as running from here on.
4:  ldur x16, [x29, #TARGET]
    LEAVE br x16
    // Sealed code never polls. So the thread counts as parked at this frame, where a census finds TARGET.
    // A tail call from a function that came this way has such a frame already.
5:  ldr x30, [x29, #8]
    adr x16, 6b
    cmp x16, x30
    b.eq 41f
    LOAD_THREAD x16, x30
    mov x30, sp
    stlr x30, [x16]
    b 3b
41: ldar x16, [x17]
    LEAVE br x16
    .cfi_endproc

// The unwinder calls this for each entry that an exception passes, and passes on whatever the phase.
ROUTINE jit_host_personality
    OPEN_FRAME
    tst w1, #{CLEANUP_PHASE}
    b.eq 9f
    mov x0, x4
    mov w1, #29
    bl _Unwind_GetGR
    RESTORE_STATE x0
    mov w0, #{CONTINUE_UNWINDING}
    LEAVE ret
    .cfi_endproc

// x17 points to this routine's address, the callee's, and its STACK_BYTES.
ROUTINE jit_host_leave_for_native
    OPEN_STUB_FRAME
    ldp x16, x17, [x17, #8]
    stp x16, x17, [x29, #TARGET]
    bl jit_host_check_stack
    ldur x17, [x29, #TARGET + 8]
    COUNT_ARGUMENTS 3f
    REPEAT_ARGUMENTS x17, x29
    LOAD_THREAD x16, x17
    ldp x17, x30, [x29]
    SET_ANCHOR x17, x30, x30
    stlr x29, [x16]
    ldur x16, [x29, #TARGET]
    blr x16
    bl jit_host_unpark
    LEAVE ret
3:  ldur x16, [x29, #TARGET]
    LEAVE br x16
    .cfi_endproc

ROUTINE jit_host_detour
    OPEN_FRAME
    stp x17, xzr, [sp, #-16]!
    bl jit_host_check_stack
    ldr x17, [sp]
    PRESERVING {detour}
    LEAVE br x17
    .cfi_endproc

ROUTINE jit_host_tick
    OPEN_FRAME
    bl jit_host_check_stack
    ldr x16, [x0]
    LEAVE br x16
    .cfi_endproc

ROUTINE jit_host_deoptimize
    OPEN_FRAME
    mov x1, x29
    bl {deoptimize}
    cbnz x0, jit_host_escape
    LEAVE ret
    .cfi_endproc

ROUTINE jit_host_refuse
    OPEN_FRAME
    mov x2, x29
    bl {refuse}
    b jit_host_escape
    .cfi_endproc

// x0 points to a word below all else that the caller's frame holds. It gets the return address, which no call has pushed.
ROUTINE jit_host_park
    str x30, [x0]
    LOAD_THREAD x16, x17
    SET_ANCHOR x29, x30, x17
    stlr x0, [x16]
    b 2f
SYMBOL jit_host_check_stack
    hint #34
    LOAD_THREAD x16, x17
2:  ldr x17, [x16, #{STACK_LIMIT}]
    cmp sp, x17
    b.lo 3f
    ret
3:  ENSURE_ROOM
    OPEN_FRAME
    PRESERVING {overflow}
    LEAVE ret
    .cfi_endproc

ROUTINE jit_host_unpark
    LOAD_THREAD x16, x17
    START_RUNNING x17
    b 1f
3:  ret
SYMBOL jit_host_poll
    hint #34
    LOAD_THREAD x16, x17
1:  UNLESS_NEEDED x17, 3b
    ENSURE_ROOM
    OPEN_FRAME
    PRESERVING {attend}
    LEAVE ret
    .cfi_endproc

ROUTINE jit_host_allow_trap
    stp x0, x1, [sp, #-48]!
    .cfi_def_cfa_offset 48
    stp x2, x3, [sp, #16]
    mov x0, #(1 << ({SIGILL} - 1))
    stp x8, x0, [sp, #32]
    mov x8, #{SYS_SIGPROCMASK}
    mov x0, #{SIG_UNBLOCK}
    add x1, sp, #40
    mov x2, xzr
    mov x3, #8
    svc #0
    ldr x8, [sp, #32]
    ldp x2, x3, [sp, #16]
    ldp x0, x1, [sp], #48
    .cfi_def_cfa_offset 0
    ret
    .cfi_endproc

SYMBOL jit_host_trampolines_end
.popsection
