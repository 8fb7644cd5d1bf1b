    .cfi_startproc
    .cfi_undefined rip
    xor ebp, ebp
    push rbp
    call rsi
    ud2
    .cfi_endproc
