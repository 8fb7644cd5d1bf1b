// Times a round of building a function, compiling it, calling it and freeing it. Prints `name value unit` lines.
// With -DWITH_LLVM it goes through LLVM's C API and ORC at their quickest settings, and otherwise through ours in a host
// of the tier -DTIER. Build and run it with ./c-round.

#define _POSIX_C_SOURCE 200809L
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef int64_t query(const int64_t *column, int64_t rows);

#ifdef WITH_LLVM
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>

#define PICK(ours, theirs) theirs
#define ROUNDS 300
static LLVMContextRef context;
static LLVMOrcThreadSafeContextRef shared;
static LLVMOrcLLJITRef jit;

static void check(LLVMErrorRef error) {
    if (error) fputs(LLVMGetErrorMessage(error), stderr), exit(1);
}

static void start(void) {
    LLVMInitializeNativeTarget(), LLVMInitializeNativeAsmPrinter();
    LLVMTargetRef target;
    char *triple = LLVMGetDefaultTargetTriple(), *message;
    if (LLVMGetTargetFromTriple(triple, &target, &message)) fputs(message, stderr), exit(1);
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(machine));
    check(LLVMOrcCreateLLJIT(&jit, builder));
    context = LLVMContextCreate();
    shared = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
}

static int64_t run(LLVMModuleRef module, const int64_t *column, int64_t rows) {
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
    LLVMOrcExecutorAddress address;
    check(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, LLVMOrcCreateNewThreadSafeModule(module, shared)));
    check(LLVMOrcLLJITLookup(jit, &address, "query"));
    int64_t result = ((query *)address)(column, rows);
    check(LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
    return result;
}
#else
#include <jithost.h>

#define PICK(ours, theirs) ours
#define ROUNDS 6000
static jh_host *host;

static void check(jh_error *error) {
    if (error) fputs(jh_error_message(error), stderr), exit(1);
}

static void start(void) { check(jh_host_new(&(jh_options){.size = sizeof(jh_options), .tier = TIER}, &host)); }

static int64_t run(jh_module *module, const int64_t *column, int64_t rows) {
    jh_unit *unit;
    jh_code code;
    check(jh_unit_load(host, module, &unit));
    check(jh_unit_compile(unit, "query", JH_TIER_BASELINE));
    check(jh_unit_function_address(unit, "query", &code));
    int64_t result = ((query *)code)(column, rows);
    jh_unit_free(unit);
    jh_module_free(module);
    return result;
}
#endif

#define BUILD(ours, theirs, ...) PICK(jh_build_##ours, LLVMBuild##theirs)(b, __VA_ARGS__)
#define NUMBER(n) PICK(jh_const_int(module, word, n, true), LLVMConstInt(word, n, 1))
#define BLOCK() PICK(jh_append_basic_block(function, ""), LLVMAppendBasicBlockInContext(context, function, ""))
#define GO_TO(block) PICK(jh_position_builder_at_end, LLVMPositionBuilderAtEnd)(b, block)
typedef PICK(jh_value_ref, LLVMValueRef) value;
typedef PICK(jh_type_ref, LLVMTypeRef) type;
typedef PICK(jh_basic_block_ref, LLVMBasicBlockRef) block;

// Without terms, the function is `rows * 3 + k`. Otherwise it is a loop that counts the rows which pass so many tests.
static void round_of(int terms, int64_t k) {
    static const int64_t column[] = {1, 2, 3, 4};
    PICK(jh_module *, LLVMModuleRef) module = PICK(jh_module_create_with_name(host, ""), LLVMModuleCreateWithNameInContext("", context));
    PICK(jh_builder_ref, LLVMBuilderRef) b = PICK(jh_create_builder(), LLVMCreateBuilderInContext(context));
    type word = PICK(jh_int64_type(), LLVMInt64TypeInContext(context));
    type params[] = {PICK(jh_pointer_type(0), LLVMPointerTypeInContext(context, 0)), word};
    type signature = PICK(jh_function_type(module, word, params, 2, false), LLVMFunctionType(word, params, 2, 0));
    value function = PICK(jh_add_function, LLVMAddFunction)(module, "query", signature);
    value cells = PICK(jh_get_param, LLVMGetParam)(function, 0), rows = PICK(jh_get_param, LLVMGetParam)(function, 1);
    block entry = BLOCK();
    GO_TO(entry);
    if (terms == 0) {
        BUILD(ret, Ret, BUILD(add, Add, BUILD(mul, Mul, rows, NUMBER(3), ""), NUMBER(k), ""));
    } else {
        block loop = BLOCK(), done = BLOCK();
        BUILD(br, Br, loop);
        GO_TO(loop);
        value row = BUILD(phi, Phi, word, ""), count = BUILD(phi, Phi, word, ""), passes = NULL;
        value cell = BUILD(load2, Load2, word, BUILD(gep2, GEP2, word, cells, &row, 1, ""), "");
        for (int term = 0; term < terms; term++) {
            value scaled = BUILD(mul, Mul, cell, NUMBER(k + term + 2), "");
            value test = BUILD(icmp, ICmp, PICK(JH_INT_SGT, LLVMIntSGT), scaled, NUMBER(k + term + 2), "");
            passes = passes ? BUILD(and, And, passes, test, "") : test;
        }
        value total = BUILD(add, Add, count, BUILD(zext, ZExt, passes, word, ""), ""), next = BUILD(add, Add, row, NUMBER(1), "");
        BUILD(cond_br, CondBr, BUILD(icmp, ICmp, PICK(JH_INT_SLT, LLVMIntSLT), next, rows, ""), loop, done);
        PICK(jh_add_incoming, LLVMAddIncoming)(row, (value[]){NUMBER(0), next}, (block[]){entry, loop}, 2);
        PICK(jh_add_incoming, LLVMAddIncoming)(count, (value[]){NUMBER(k), total}, (block[]){entry, loop}, 2);
        GO_TO(done);
        BUILD(ret, Ret, total);
    }
    PICK(jh_dispose_builder, LLVMDisposeBuilder)(b);
    if (run(module, column, 4) != k + (terms ? 3 : 12)) fputs("a wrong result\n", stderr), exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(void) {
    enum { BATCHES = 9 };
    static const int sizes[] = {0, 2, 30};
    start();
    for (int size = 0; size < 3; size++) {
        double times[BATCHES];
        for (int batch = 0; batch < BATCHES; batch++) {
            double before = now();
            for (int k = 0; k < ROUNDS; k++) round_of(sizes[size], k);
            times[batch] = (now() - before) / ROUNDS;
        }
        qsort(times, BATCHES, sizeof *times, compare);
        printf("%d_instructions %.1f us/round\n", sizes[size] ? 10 + 3 * sizes[size] : 3, times[BATCHES / 2]);
    }
}
