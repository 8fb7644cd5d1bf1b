    .cfi_startproc
    .cfi_undefined x30
    mov x29, xzr
    blr x1
    udf #0
    .cfi_endproc
