# Lines as people write them, and as a disassembler never would. assembler.py assembles each by itself.

lock; xaddl %eax, (%rdx)
lock cmpxchg16b (%rdi)
lock ; incq 8(%rsp)
rep; nop
rep; bsf %eax, %ecx
rep movsb
rep stosq
repne scasb
repz cmpsb
movsl
lodsw
cld; std; pushf; popf; pushfq; popfq; leave; ret
xchgq %rbx, %rbx
xchgl %eax, %eax
xchg (%rsi), %ecx
test (%rsi), %ecx
MOVQ %RAX, %RBX
mov %fs:0, %rax
movq %gs:0x28, %rcx
movq %fs:(%rax), %r9
movq %fs:-8(,%rax,8), %r9
movl (%eax,%ecx), %edx
mov $1, %rax
mov $0xffffffff, %eax
mov $0x123456789, %rax
movabs $1, %rax
and $0xffffff80, %eax
andw $0xff00, %ax
add $~15, %rax
addb $'a', %al
add $(3 + 4) * 2 << 1 | 1, %eax
add $1 + 2 & 2, %eax
add $010, %eax; add $0b101, %eax
mov (8 * 4)(%rax), %eax
mov 8+-16(%rbp), %eax
mov -(4+4)(%r13), %eax
lea (,%rax,2), %rcx
lea 0(%rbp,%r12), %ecx
push $1; push $0x1234; push (%rax); pop %r8
shl %eax; sarq (%rax); sal $2, %ecx; shr %cl, %r10b; rol $1, %ax
shld %rax, %rbx; shrdq %cl, %rax, (%rbx)
imul $10, %eax; imul %ecx; imul %ecx, %edx
mulq (%rsi); divl %ecx
movzbl %ah, %ecx; movzbw (%rax), %cx; movswq (%rax), %rcx; movslq %eax, %rax; movzx %al, %eax; movzb (%rax), %eax
cltq; cqto; cltd; cwtl; cbtw; cwtd
setz %al; setnae (%rax); cmovnzl %eax, %ecx; cmovc %rax, %rcx; cmovnle (%rax), %cx; setpe %dl
crc32b (%rax), %ecx; crc32l (%rax), %ecx; crc32q %rax, %rcx; crc32w %ax, %ecx
movd %rax, %xmm0; movd %xmm1, %rcx; vmovd %rax, %xmm0
cvtsi2sdl (%rax), %xmm0; cvtsi2sdq (%rax), %xmm0; cvttsd2siq (%rax), %rax; cvttss2sil %xmm0, %eax
pclmulqdq $0x11, %xmm1, %xmm0; pclmullqhqdq %xmm1, %xmm0; vpclmulhqlqdq %xmm2, %xmm1, %xmm0
pblendvb %xmm1, %xmm2; blendvps %xmm0, %xmm1, %xmm2; sha256rnds2 %xmm1, %xmm2
vcmpgt_oqps %ymm0, %ymm1, %ymm2; vcmpneq_oqpd %zmm0, %zmm1, %k2; vpcmpnleub %zmm0, %zmm1, %k2; cmpunordsd %xmm0, %xmm1
vpslldq $4, %ymm1, %ymm2
vpdpbusd %ymm0, %ymm1, %ymm2; {vex} vpdpbusd %ymm0, %ymm1, %ymm2; {evex} vpaddd %xmm0, %xmm1, %xmm2
vaddps {rz-sae}, %zmm0, %zmm1, %zmm2{%k1}{z}
vaddps 256(%rax){1to16}, %zmm1, %zmm2
fadd; fmulp; fsubp; fsubrp; fdivp; fdivrp; fxch; fcom; fcomp; fucompp; fucomi; fucomip %st(2)
fadd %st(2); fsub %st(2); fdivr %st(3); faddp %st(2); fsubp %st(2); fsub %st, %st(2); fsub %st(2), %st; fxch %st(3)
fnstsw; fnstsw %ax; fstcw (%rax); fnstcw (%rax); fldcw (%rax); fwait; fildq (%rax); fistpll (%rax); fnstenv (%rax)
int $3; int3; int $0x80; ud2; ud2a; syscall; cpuid; rdtsc; rdtscp; xgetbv; pause; mfence; endbr64; xlat
prefetcht0 64(%rax); prefetchw (%rax); clflush (%rax)
call *%rax; jmp *8(%rax); callq *(%rax,%rcx,8); jmpq *%r11; notrack jmp *%rax
enter $16, $0
1: dec %ecx; jnz 1b; jz 1f; jmp 1b; 1: loop 1b; jrcxz 1b
jc 2f; .zero 127; 2: jnc 3f; .skip 128, 0xcc; 3: jmp 2b
jmp 1f; jmp 2f; .fill 62, 2, 0x9066; 1: nop; nop; nop; nop; 2:
call 1f; 1: pop %rax; lea 1b(%rip), %rcx; movl $1, 2f+4(%rip); 2: jmp .+3
.Lagain: nop; xbegin .Lagain; jmp .Lon; .Lon:
.byte 0x0f, 0xa2; .word 1, -1; .long 2f - 1f; 1: .quad -2; 2: .ascii "a;#\n\"\101"; .asciz "b"
.float 3.0, -1.5e3; .single 0.1; .double 2, 1e-300; .nops 5; .nops 7, 3
.byte 2 > 1, 1 >= 2, 1 < 1 << 1, 3 == 1 + 2, 1 != 1, 1 <> 2, 2 && 4, 0 || 8 | 1, !5, !0
mov $'\n', %eax; mov $';', %al; mov $'#', %al; mov $'\'', %al
.globl own$label; jmp own$label; own$label: nop
.set size, 4 * 8; other = size + 1; add $other, %eax
nop; .p2align 3, 0xcc; nop; .balign 16, 0; nop; .p2align 4,,3
nop /* inside; */ ; nop # at the end; nop
nop; .pushsection .note.mine, "a", @note; .quad 1; .popsection; nop; .section .comment; .byte 1; .previous; nop

.intel_syntax noprefix
mov rax, qword ptr fs:[0]
mov rax, fs:0x28
MOV EAX, DWORD PTR [RDI + 4*RCX + 8]
mov eax, [rcx*4 + rdi - 8]
mov eax, 8[rdi][rcx*2]
mov eax, [rax + rsp]
lea rax, [rip + 2f]; 2: jmp short 2b
mov ecx, 0FFh; add ecx, 1 + 2 << 3; and ecx, ~(1 << 4)
movsx rax, ecx; movsxd rax, dword ptr [rax]; movzx eax, byte ptr [rax]
lock xadd [rdi], eax; xchg rbx, rsi; rep movsb; rep stosd
push qword ptr [rax]; call [rax]; jmp qword ptr [rip + 16]
vpgatherdd ymm0, [rax + ymm1*4], ymm2; vpgatherqq zmm0 {k1}, [zmm1 + rax]
vaddpd zmm0 {k1} {z}, zmm1, zmm2, {rn-sae}
fadd; fsubp st(1), st; fdivr st, st(2); fld tbyte ptr [rax]
