// Loads, calls and replaces code, rightly and wrongly. Its argument is a .jhm file that defines @answer.

#include <setjmp.h>

#include "checks.h"

#ifdef __aarch64__
#define LOWEST_LEVEL "armv8-a"
#else
#define LOWEST_LEVEL "x86-64-v2"
#endif

static void *resolve(void *context, const char *name) { return strcmp(name, "resolved") ? NULL : context; }

static void bad_input(void) {
    jh_module *module = NULL;
    jh_function *function = NULL;
    FAILS(JH_ERROR_MODULE, "bad.ll:1:", jh_module_read(host, "bad.ll", "define oops", 11, &module));
    FAILS(JH_ERROR_MODULE, "cut.bc", jh_module_read(host, "cut.bc", "BC\xc0\xde\x35\x14", 6, &module));
    FAILS(JH_ERROR_MODULE, "missing.ll", jh_module_open(host, "missing.ll", &module));
    FAILS(JH_ERROR_ARGUMENT, "`bytes` is NULL", jh_module_read(host, "x", NULL, 1, &module));
    FAILS(JH_ERROR_ARGUMENT, "`host` is NULL", jh_module_read(NULL, "x", "", 0, &module));
    FAILS(JH_ERROR_ARGUMENT, "`result` is NULL", jh_host_new(NULL, NULL));
    FAILS(JH_ERROR_ARGUMENT, "`module` is NULL", jh_load(host, NULL));
    FAILS(JH_ERROR_ARGUMENT, "UTF-8", jh_function_find(host, "\xff", &function));
    FAILS(JH_ERROR_ARGUMENT, "`function` is NULL", jh_call(NULL, NULL, 0, NULL));
    FAILS(JH_ERROR_ARGUMENT, "tier 9", jh_compile(host, NULL, 9));
    FAILS(JH_ERROR_UNDEFINED, "@nothing", jh_function_find(host, "nothing", &function));
    FAILS(JH_ERROR_SYSTEM, "libnothing.so", jh_open_library(host, "libnothing.so"));
    FAILS(JH_ERROR_UNSUPPORTED, "riscv64", submit(jh_load, "target triple = \"riscv64-linux-gnu\""));
    assert(!module && !function);
    jh_host_free(NULL);
}

static void values(void) {
    static int32_t defined = 5;
    WORKS(jh_define_data(host, "defined", &defined));
    WORKS(submit(jh_load,
                 "@defined = external global i32\n@resolved = external global i32\n@own = global i32 0\n"
                 "define i32 @sum() { %a = load i32, ptr @defined  %b = load i32, ptr @resolved\n"
                 "  %c = add i32 %a, %b  ret i32 %c }\n"
                 "define double @mix(ptr %out, i8 %i, float %f, double %d) { %w = sext i8 %i to i32\n"
                 "  store i32 %w, ptr %out  %x = fpext float %f to double  %y = fmul double %x, %d  ret double %y }"));
    assert(result_of("sum") == 5 + 30);

    void *own;
    WORKS(jh_data_address(host, "own", &own));
    jh_value result, arguments[] = {{JH_POINTER, {.pointer = own}}, {JH_INT, {.integer = -3}},
                                    {JH_F32, {.f32 = 1.5f}}, {JH_F64, {.f64 = 4}}};
    WORKS(call("mix", arguments, 4, &result));
    assert(result.kind == JH_F64 && result.of.f64 == 6 && *(int32_t *)own == -3);
    FAILS(JH_ERROR_SIGNATURE, "@mix has type", call("mix", arguments, 3, &result));
    arguments[0].kind = 77;
    FAILS(JH_ERROR_ARGUMENT, "kind 77", call("mix", arguments, 4, &result));
}

static void publication(const char *packed) {
    jh_module *module;
    jh_code code;
    WORKS(jh_module_open(host, packed, &module));
    WORKS(jh_load(host, module));
    jh_module_free(module);
    WORKS(jh_compile(host, "answer", JH_TIER_OPTIMIZED));
    WORKS(jh_function_address(host, "answer", &code));
    int32_t (*answer)(void) = (int32_t (*)(void))code;
    assert(answer() == 42);

    jh_prepared *prepared, *unwanted;
    module = parse("define i32 @answer() { ret i32 43 }");
    WORKS(jh_prepare(host, module, &prepared));
    WORKS(jh_prepare(host, module, &unwanted));
    jh_module_free(module);
    jh_prepared_free(unwanted);
    assert(answer() == 42);
    WORKS(jh_commit(prepared));
    assert(answer() == 43 && result_of("answer") == 43);

    jh_stats stats;
    WORKS(jh_reclaim(host));
    WORKS(jh_read_stats(host, &stats));
    assert(stats.redefinitions == 1 && stats.optimizations == 1 && stats.code_bytes_freed > 0);
}

static void units(void) {
    jh_module *module = parse("@n = global i32 0\ndefine void @start() { store i32 9, ptr @n  ret void }\n"
                              "@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}]\n"
                              "  [{i32, ptr, ptr} {i32 0, ptr @start, ptr null}]\n"
                              "define i32 @get() { %n = load i32, ptr @n  ret i32 %n }");
    jh_unit *unit;
    jh_function *get;
    jh_value result;
    WORKS(jh_unit_load(host, module, &unit));
    FAILS(JH_ERROR_REFUSED, "constructors", jh_unit_function_find(unit, "get", &get));
    WORKS(jh_unit_run_constructors(unit));
    WORKS(jh_unit_function_find(unit, "get", &get));
    WORKS(jh_call(get, NULL, 0, &result));
    assert(result.of.integer == 9);
    jh_unit_free(unit);
    FAILS(JH_ERROR_UNLOADED, "unloaded", jh_call(get, NULL, 0, &result));
    jh_function_free(get);

    WORKS(jh_load(host, module));
    WORKS(jh_run_constructors(host));
    assert(result_of("get") == 9);
    jh_module_free(module);
}

static jmp_buf way_out;
static void leave(void) { longjmp(way_out, 1); }

static void call_and_jump_out(void *function) {
    if (!setjmp(way_out)) {
        jh_call(function, NULL, 0, NULL);
        abort();
    }
}

static void has_no_frames_left(void) {
    jh_world *world;
    jh_backtrace *frames;
    WORKS(jh_stop_the_world(host, 0, &world));
    for (size_t number = 0; jh_world_stack(world, number); number++) {
        WORKS(jh_stopped_stack_backtrace(jh_world_stack(world, number), &frames));
        if (jh_backtrace_frame(frames, 0)) abort();
        jh_backtrace_free(frames);
    }
    WORKS(jh_resume_the_world(world));
}

static void faults(void) {
    WORKS(jh_define_function(host, "leave", leave));
    WORKS(submit(jh_load, "declare void @llvm.trap()\ndeclare void @leave()\ndeclare void @absent()\n"
                          "define void @trap() { call void @llvm.trap()  unreachable }\n"
                          "define void @wild() { store volatile i8 0, ptr inttoptr (i64 16 to ptr)  ret void }\n"
                          "define void @deep() { call void @deep()  call void @deep()  ret void }\n"
                          "define void @spin() { br label %again  again: br label %again }\n"
                          "define void @lost() { call void @absent()  ret void }\n"
                          "define void @jump() { call void @leave()  ret void }"));
    jh_function *jump;
    WORKS(jh_function_find(host, "jump", &jump));
    WORKS(jh_holding(call_and_jump_out, jump));
    has_no_frames_left();
    call_and_jump_out(jump);
    jh_function_free(jump);

    FAILS(JH_FAULT_TRAP, "in trap", call("trap", NULL, 0, NULL));
    FAILS(JH_FAULT_BAD_ACCESS, "0x10", call("wild", NULL, 0, NULL));
    FAILS(JH_FAULT_STACK_OVERFLOW, "in deep", call("deep", NULL, 0, NULL));
    FAILS(JH_ERROR_UNDEFINED, "@absent", call("lost", NULL, 0, NULL));

    jh_interrupter *interrupter;
    WORKS(jh_interrupter_new(host, &interrupter));
    jh_interrupt(interrupter);
    FAILS(JH_FAULT_INTERRUPTED, "in spin", call("spin", NULL, 0, NULL));
    jh_interrupt(interrupter);
    jh_interrupt_cancel(interrupter);
    FAILS(JH_FAULT_STACK_OVERFLOW, "in deep", call("deep", NULL, 0, NULL));
    jh_interrupter_free(interrupter);
}

static jh_value deoptimize(void *context, const jh_deoptimization *failed) {
    assert(failed->argument_count == 1 && failed->state_count == 2 && !failed->result);
    assert(failed->arguments[0].kind == JH_INT && failed->state[1].kind == JH_F64);
    int64_t sum = failed->arguments[0].of.integer + failed->state[0].of.integer + (int64_t)failed->state[1].of.f64;
    return (jh_value){JH_INT, {.integer = sum + *(int *)context}};
}

static void guards(void) {
    static const char source[] =
        "declare void @llvm.experimental.guard(i1, ...)\n"
        "define i32 @guarded() {\n"
        "  call void (i1, ...) @llvm.experimental.guard(i1 false, i8 -1) [\"deopt\"(i64 20, double 300.0)]\n"
        "  ret i32 0 }";
    WORKS(jh_host_new(NULL, &host));
    WORKS(submit(jh_load, source));
    FAILS(JH_FAULT_DEOPTIMIZED, "in guarded", call("guarded", NULL, 0, NULL));
    jh_host_free(host);

    int more = 4000;
    WORKS(jh_host_new(&(jh_options){.deoptimize = deoptimize, .context = &more}, &host));
    WORKS(submit(jh_load, source));
    assert(result_of("guarded") == 4319);
    jh_host_free(host);
}

int main(int count, char **arguments) {
    static int32_t resolved = 30;
    assert(count == 2 && strchr(jh_version(), '.'));
    WORKS(jh_host_new(&(jh_options){.tier = JH_TIER_BASELINE, .resolve = resolve, .context = &resolved}, &host));
    WORKS(jh_attach_thread(host));
    bad_input();
    values();
    publication(arguments[1]);
    units();
    faults();
    jh_host_free(host);

    FAILS(JH_ERROR_ARGUMENT, LOWEST_LEVEL, jh_host_new(&(jh_options){.cpu = "abacus"}, &host));
    WORKS(jh_host_new(&(jh_options){.sealed = true, .threads = -1, .cpu = LOWEST_LEVEL}, &host));
    WORKS(submit(jh_load, "define i32 @fixed() { ret i32 1 }"));
    WORKS(jh_compile(host, NULL, JH_TIER_BASELINE));
    FAILS(JH_ERROR_REFUSED, "sealed", submit(jh_publish, "define i32 @fixed() { ret i32 2 }"));
    jh_host_free(host);
    guards();
    puts("done");
}
