# The ways into and out of JIT code. ../arch/trampolines.rs says what each is for.

.macro SYMBOL name
    .globl \name
    .hidden \name
\name:
.endm

.macro ROUTINE name
    .p2align 4
    .type \name, @function
    SYMBOL \name
    .cfi_startproc
.endm

.macro OPEN_FRAME
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
.endm

.macro CLOSE_FRAME
    leave
    .cfi_def_cfa rsp, 8
    .cfi_restore rbp
.endm

.macro LOAD_THREAD register
    mov \register, qword ptr [rip + jit_host_thread@gottpoff]
    mov \register, qword ptr fs:[\register]
.endm

# The frame of a routine that a stub or a bridge leads to. Those have left r11, and a bridge r10 too, in the red zone.
.set CALLERS_R11, -16
.set CALLERS_R10, -24
.set TARGET, -32
.macro OPEN_STUB_FRAME
    OPEN_FRAME
    sub rsp, 32
.endm

.macro SAVE_SCRATCH
    mov qword ptr [rbp + CALLERS_R11], r11
    mov qword ptr [rbp + CALLERS_R10], r10
.endm

.macro RESTORE_SCRATCH
    mov r11, qword ptr [rbp + CALLERS_R11]
    mov r10, qword ptr [rbp + CALLERS_R10]
.endm

# Leaves the frame for the code at TARGET. Nothing keeps that address, which would keep its code from being freed.
.macro JUMP_TO_TARGET
    CLOSE_FRAME
    jmp qword ptr [rsp + TARGET - 8]
.endm

# Saves or restores every vector and mask register at its full width, at the stack pointer.
.macro VECTOR_STATE extended, legacy
    mov eax, dword ptr [rip + {vector_state}]
    xor edx, edx
    test eax, eax
    jz 50f
    \extended [rsp]
    jmp 51f
50: \legacy [rsp]
51:
.endm

# Calls `routine(rbp, &mut r11)` and changes no other register.
# If the routine answers with the frame of a host call, that call returns at once.
.macro PRESERVING routine
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
        push \register
    .endr
    mov rsi, rsp
    sub rsp, {VECTOR_STATE_BYTES} + 8
    and rsp, -64
    mov qword ptr [rsp + {VECTOR_STATE_BYTES}], rsi
    # Saving leaves most of the area's header as it is, and restoring wants zeroes there.
    xor eax, eax
    .irp word, 0, 1, 2, 3, 4, 5, 6, 7
        mov qword ptr [rsp + 512 + 8 * \word], rax
    .endr
    VECTOR_STATE xsave64, fxsave64
    mov rdi, rbp
    call \routine
    test rax, rax
    jnz jit_host_escape
    VECTOR_STATE xrstor64, fxrstor64
    mov rsp, qword ptr [rsp + {VECTOR_STATE_BYTES}]
    .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
        pop \register
    .endr
.endm

# Leaves the thread's record, attached, in r10.
.macro ATTACH
    LOAD_THREAD r10
    cmp qword ptr [r10 + {STATE}], {UNATTACHED}
    je 20f
21:
.endm

# The rest of ATTACH, which goes somewhere after it. A taken branch costs an entry more than its work does.
.macro ATTACH_FIRST_TIME
20: PRESERVING {attach}
    LOAD_THREAD r10
    jmp 21b
.endm

# Given a function's STACK_BYTES in r10, leaves there how many bytes of arguments to repeat for this call.
# That may change r11.
.macro COUNT_ARGUMENTS if_unknown
    cmp r10d, {VARIADIC}
    jne 1f
    PRESERVING {measure_caller}
    mov r10, r11
    cmp r10d, {VARIADIC}
    je \if_unknown
1:
.endm

# Repeats r10 bytes of the caller's stack arguments, which follow so many that are ours.
.macro REPEAT_ARGUMENTS skipped=0
    test r10d, r10d
    jz 2f
1:  push qword ptr [rbp + r10 + 8 + \skipped]
    sub r10d, 8
    jnz 1b
2:
.endm

# Repeats them as well aligned as they were, up to their size: that is the most that any of them can need.
# This changes r11.
.macro REPEAT_ALIGNED_ARGUMENTS
    test r10d, r10d
    jz 2f
    bsr r11d, r10d
    push 0
    bts qword ptr [rsp], r11
    dec qword ptr [rsp]
    lea r11, [rsp - 16]
    sub r11, r10
    sub r11, rbp
    and r11, qword ptr [rsp]
    sub rsp, r11
    REPEAT_ARGUMENTS
.endm

# An overflow in the runtime's own code would be fatal. So if that might not fit, this faults before it starts,
# with the return address at the stack pointer.
.macro ENSURE_ROOM
    LOAD_THREAD rax
    mov rax, qword ptr [rax + {STACK_START}]
    sub rax, rsp
    cmp rax, -{ROOM}
    jb 40f
    test dword ptr [rsp + rax - 8], eax
40: mov rax, qword ptr [rsp - 8]
.endm

# Given the record of a thread whose attention is not zero: fences, and goes back if that was all that it had to do.
.macro FENCE_AND_UNLESS_NEEDED record, back
    lock or qword ptr [rsp], 0
    cmp qword ptr [\record + {ATTENTION}], {FENCES}
    je \back
.endm

# An entry that saves the thread's state keeps its anchor at this place in the frame, where a walk of the stack finds it.
.macro SAVE_ANCHOR
    push qword ptr [r10 + {ANCHOR_PC}]
    push qword ptr [r10 + {ANCHOR_FRAME}]
.endm

# Others may be reading it. The frame says whether they may use it, so that comes last. This changes r11.
.macro SET_ANCHOR frame, pc
    mov r11, qword ptr [\pc]
    mov qword ptr [r10 + {ANCHOR_PC}], r11
    mov r11, qword ptr [\frame]
    mov qword ptr [r10 + {ANCHOR_FRAME}], r11
.endm

# Both kinds of entry keep the thread's former state in the first word of their frame, or 0. Coroutines end their
# calls in any order and on any thread, so a stack pointer still holds only if it lies above this frame, on
# this thread's own stack. Otherwise the frame stands in for it: on another stack, that keeps all code.
.macro RESTORE_STATE
    LOAD_THREAD r10
    cmp qword ptr [rbp - 8], 0
    je 70f
    SET_ANCHOR rbp-{SAVED_ANCHOR}, rbp-{SAVED_ANCHOR}+8
    mov r11, qword ptr [rbp - 8]
71: cmp r11, rbp
    jb 7f
    cmp rbp, qword ptr [r10 + {STACK_START}]
    jb 7f
    cmp r11, qword ptr [r10 + {STACK_END}]
    ja 7f
8:  mov qword ptr [r10 + {STATE}], r11
9:
.endm

# The rest of RESTORE_STATE, which goes somewhere after it.
.macro RESTORE_OTHER_STATE
70: mov qword ptr [r10 + {ANCHOR_FRAME}], 0
    mov r11, qword ptr [r10 + {STACK_END}]
    jmp 71b
7:  cmp qword ptr [r10 + {STATE}], {UNATTACHED}
    je 9b
    cmp r11, {RUNNING}
    cmovne r11, rbp
    jmp 8b
.endm

.pushsection .tdata.jit_host_thread, "awT", @progbits
.p2align 3
.type jit_host_thread, @tls_object
SYMBOL jit_host_thread
    .quad {unattached}
.popsection

.pushsection .text.jit_host_trampolines, "ax", @progbits
SYMBOL jit_host_trampolines_start

ROUTINE jit_host_enter_from_host
    .cfi_personality {PC_RELATIVE}, jit_host_personality
    mov r11, qword ptr [rsp + 8]
    OPEN_FRAME
    LOAD_THREAD r10
    # The usual call is the outermost: the state is the end of the stack, and there is no anchor. It saves just a zero.
    mov rax, qword ptr [r10 + {STACK_END}]
    xor rax, qword ptr [r10 + {STATE}]
    or rax, qword ptr [r10 + {ANCHOR_FRAME}]
    push rax
    .irp register, rbx, r12, r13, r14, r15
        push \register
    .endr
    .cfi_offset rbx, -32
    .cfi_offset r12, -40
    .cfi_offset r13, -48
    .cfi_offset r14, -56
    .cfi_offset r15, -64
    jnz 32f
33: cmp byte ptr [r11 + {HAS_SAFEPOINTS}], 0
    je 3f
    mov qword ptr [r10 + {STATE}], {RUNNING}
    # One load takes both STACK_BYTES and CLOSED.
3:  mov rax, qword ptr [r11 + {STACK_BYTES}]
    or rax, qword ptr [r10 + {ATTENTION}]
    jnz 5f
4:  call qword ptr [r11]
SYMBOL jit_host_return_to_host
    # Only the usual call, with no arguments on the stack, has a frame of this size. Testing for that leaves the state,
    # the anchor and the stack pointer to a predicted branch, so that the next call does not wait for this one's loads.
    LOAD_THREAD r10
    mov r11, qword ptr [r10 + {STACK_END}]
    lea rcx, [rsp + 48]
    cmp rcx, rbp
    jne 30f
    cmp rcx, r11
    ja 30f
    cmp rcx, qword ptr [r10 + {STACK_START}]
    jb 30f
    mov qword ptr [r10 + {ANCHOR_FRAME}], 0
    mov qword ptr [r10 + {STATE}], r11
    .cfi_remember_state
    mov rsp, rcx
    pop rbp
    .cfi_def_cfa rsp, 8
    .cfi_restore rbp
    ret
    .cfi_restore_state
30: RESTORE_STATE
    .cfi_remember_state
    CLOSE_FRAME
    ret
    .cfi_restore_state
    RESTORE_OTHER_STATE
32: ATTACH
    mov rax, qword ptr [r10 + {STATE}]
    mov qword ptr [rbp - 8], rax
    SAVE_ANCHOR
    jmp 33b
    ATTACH_FIRST_TIME
5:  cmp dword ptr [r11 + {CLOSED}], 0
    jne 31f
    cmp qword ptr [r10 + {ATTENTION}], 0
    je 6f
    FENCE_AND_UNLESS_NEEDED r10, 6f
31: PRESERVING {admit}
6:  mov r10d, dword ptr [r11 + {STACK_BYTES}]
    REPEAT_ARGUMENTS {CALLEE_BYTES}
    jmp 4b
SYMBOL jit_host_escape
    mov rbp, rax
    mov rbx, qword ptr [rbp - 16]
    mov r12, qword ptr [rbp - 24]
    mov r13, qword ptr [rbp - 32]
    mov r14, qword ptr [rbp - 40]
    mov r15, qword ptr [rbp - 48]
    jmp jit_host_return_to_host
    .cfi_endproc

ROUTINE jit_host_enter_from_native
    .cfi_personality {PC_RELATIVE}, jit_host_personality
    OPEN_STUB_FRAME
    mov qword ptr [rbp + CALLERS_R10], r10
    ATTACH
    push qword ptr [r10 + {STATE}]
    pop qword ptr [rbp - 8]
    sub rsp, {SAVED_ANCHOR} - 48
    SAVE_ANCHOR
    cmp byte ptr [r11 + {HAS_SAFEPOINTS}], 0
    je 5f
    mov qword ptr [r10 + {STATE}], {RUNNING}
    cmp qword ptr [r10 + {ATTENTION}], 0
    je 3f
    FENCE_AND_UNLESS_NEEDED r10, 3f
    PRESERVING {answer}
3:  mov r10d, dword ptr [r11 + {STACK_BYTES}]
    mov r11, qword ptr [r11]
    mov qword ptr [rbp + TARGET], r11
    COUNT_ARGUMENTS 4f
    REPEAT_ALIGNED_ARGUMENTS
    RESTORE_SCRATCH
    call qword ptr [rbp + TARGET]
SYMBOL jit_host_return_to_native
6:  SAVE_SCRATCH
    RESTORE_STATE
    RESTORE_SCRATCH
    .cfi_remember_state
    CLOSE_FRAME
    ret
    .cfi_restore_state
    RESTORE_OTHER_STATE
    ATTACH_FIRST_TIME
    # Nobody knows how many arguments to repeat, so the thread counts as running from here on.
4:  RESTORE_SCRATCH
    JUMP_TO_TARGET
    # Sealed code never polls. So the thread counts as parked at this frame, where a census finds TARGET.
    # A tail call from a function that came this way has such a frame already.
5:  push rax
    lea rax, [rip + 6b]
    cmp rax, qword ptr [rbp + 8]
    pop rax
    je 41f
    mov qword ptr [r10 + {STATE}], rsp
    jmp 3b
41: mov r11, qword ptr [r11]
    mov qword ptr [rbp + TARGET], r11
    jmp 4b
    .cfi_endproc

# The unwinder calls this for each entry that an exception passes, and passes on whatever the phase.
ROUTINE jit_host_personality
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    test esi, {CLEANUP_PHASE}
    jz 9f
    mov rdi, r8
    mov esi, {DWARF_RBP}
    call _Unwind_GetGR@PLT
    mov rbp, rax
    RESTORE_STATE
    .cfi_remember_state
    pop rbp
    .cfi_def_cfa_offset 8
    mov eax, {CONTINUE_UNWINDING}
    ret
    .cfi_restore_state
    RESTORE_OTHER_STATE
    .cfi_endproc

ROUTINE jit_host_leave_for_native
    OPEN_STUB_FRAME
    mov qword ptr [rbp + TARGET], r11
    call jit_host_check_stack
    COUNT_ARGUMENTS 3f
    REPEAT_ALIGNED_ARGUMENTS
    LOAD_THREAD r10
    SET_ANCHOR rbp, rbp+8
    mov qword ptr [r10 + {STATE}], rbp
    RESTORE_SCRATCH
    call qword ptr [rbp + TARGET]
    call jit_host_unpark
    .cfi_remember_state
    CLOSE_FRAME
    ret
    .cfi_restore_state
3:  RESTORE_SCRATCH
    JUMP_TO_TARGET
    .cfi_endproc

ROUTINE jit_host_detour
    OPEN_STUB_FRAME
    call jit_host_check_stack
    PRESERVING {detour}
    mov qword ptr [rbp + TARGET], r11
    mov r11, qword ptr [rbp + CALLERS_R11]
    JUMP_TO_TARGET
    .cfi_endproc

ROUTINE jit_host_tick
    OPEN_FRAME
    call jit_host_check_stack
    CLOSE_FRAME
    jmp qword ptr [rdi]
    .cfi_endproc

ROUTINE jit_host_deoptimize
    OPEN_FRAME
    mov rsi, rbp
    call {deoptimize}
    test rax, rax
    jnz jit_host_escape
    CLOSE_FRAME
    ret
    .cfi_endproc

ROUTINE jit_host_refuse
    OPEN_FRAME
    mov rdx, rbp
    call {refuse}
    jmp jit_host_escape
    .cfi_endproc

# The routines below keep rax in the red zone, so that their return address stays at the stack pointer.

ROUTINE jit_host_park
    mov qword ptr [rsp - 8], rax
    mov qword ptr [rsp - 16], rcx
    LOAD_THREAD rax
    mov rcx, qword ptr [rsp]
    mov qword ptr [rax + {ANCHOR_PC}], rcx
    mov qword ptr [rax + {ANCHOR_FRAME}], rbp
    mov qword ptr [rax + {STATE}], rsp
    mov rcx, qword ptr [rsp - 16]
    jmp 2f
SYMBOL jit_host_check_stack
    mov qword ptr [rsp - 8], rax
    LOAD_THREAD rax
2:  cmp rsp, qword ptr [rax + {STACK_LIMIT}]
    mov rax, qword ptr [rsp - 8]
    jb 3f
    ret
3:  ENSURE_ROOM
    OPEN_FRAME
    PRESERVING {overflow}
    CLOSE_FRAME
    ret
    .cfi_endproc

ROUTINE jit_host_unpark
    mov qword ptr [rsp - 8], rax
    LOAD_THREAD rax
    mov qword ptr [rax + {STATE}], {RUNNING}
    jmp 1f
SYMBOL jit_host_poll
    mov qword ptr [rsp - 8], rax
    LOAD_THREAD rax
1:  cmp qword ptr [rax + {ATTENTION}], 0
    jne 2f
3:  mov rax, qword ptr [rsp - 8]
    ret
2:  FENCE_AND_UNLESS_NEEDED rax, 3b
    ENSURE_ROOM
    OPEN_FRAME
    PRESERVING {attend}
    CLOSE_FRAME
    ret
    .cfi_endproc

ROUTINE jit_host_allow_trap
    .set SAVED, 0
    .irp register, rax, rcx, rdx, rsi, rdi, r10, r11
        .set SAVED, SAVED + 8
        mov qword ptr [rsp - SAVED], \register
    .endr
    mov qword ptr [rsp - 64], 1 << ({SIGILL} - 1)
    mov eax, {SYS_SIGPROCMASK}
    mov edi, {SIG_UNBLOCK}
    lea rsi, [rsp - 64]
    xor edx, edx
    mov r10d, 8
    syscall
    .irp register, r11, r10, rdi, rsi, rdx, rcx, rax
        mov \register, qword ptr [rsp - SAVED]
        .set SAVED, SAVED - 8
    .endr
    ret
    .cfi_endproc

SYMBOL jit_host_trampolines_end
.popsection
