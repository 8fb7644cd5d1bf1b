// What a language runtime does: callbacks, working modules, assumptions, releasing code, and looking inside.
// Its argument is a file to write.

#define _POSIX_C_SOURCE 200809L
#include <unistd.h>

#include "checks.h"

#define N(number) jh_const_int(m, I64, number, false)

static jh_builder_ref b;
static int heard[JH_EVENT_FREED + 1];
static uintptr_t last_freed;

static void observe(void *context, const jh_event *event) {
    assert(context == heard && event->size >= sizeof *event && event->function[0]);
    heard[event->kind]++;
    if (event->address) last_freed = (uintptr_t)event->address;
    if (event->kind == JH_EVENT_OPTIMIZER_FAILED) assert(!strcmp(jh_error_message(event->error), "not this one"));
    if (event->kind == JH_EVENT_REDEFINED) assert(event->code_bytes > 0);
}

static void restart(jh_options options) {
    jh_host_free(host);
    memset(heard, 0, sizeof heard);
    options.size = sizeof options, options.threads = -1, options.observe = observe, options.context = heard;
    WORKS(jh_host_new(&options, &host));
}

static jh_statistics statistics(void) {
    jh_statistics all = {.size = sizeof all};
    WORKS(jh_read_statistics(host, &all));
    return all;
}

static void sizes(void) {
    struct {
        jh_options known;
        uint64_t newer;
    } options = {.known.size = sizeof options};
    WORKS(jh_host_new(&options.known, &host));
    options.newer = 1;
    FAILS(JH_ERROR_ARGUMENT, "this version", jh_host_new(&options.known, &host));
    FAILS(JH_ERROR_ARGUMENT, "`size` of `options` is 1", jh_host_new(&(jh_options){.size = 1}, &host));
    struct {
        jh_statistics known;
        uint64_t newer;
    } figures = {.known.size = sizeof figures, .newer = 7};
    WORKS(jh_read_statistics(host, &figures.known));
    assert(figures.known.size == sizeof figures.known && figures.newer == 7);
}

// Guesses that each call of @slow(x, 2) has an x below 5000, for which that is x + x.
static jh_error *specialize(void *context, jh_module *m, jh_basic_block_ref block) {
    jh_value_ref slow = jh_get_named_function(m, "slow");
    for (; block; block = jh_get_next_basic_block(block)) {
        for (jh_value_ref call = jh_get_first_instruction(block); call; call = jh_get_next_instruction(call)) {
            if (jh_get_called_value(call) != slow) continue;
            assert(jh_get_num_arg_operands(call) == 2 && jh_const_int_get_zext_value(jh_get_operand(call, 1)) == 2);
            jh_value_ref x = jh_get_operand(call, 0);
            jh_position_builder_before(b, call);
            assert(jh_build_exit_unless(call, jh_build_icmp(b, JH_INT_ULT, x, N(5000), "")));
            jh_replace_all_uses_with(call, jh_build_add(b, x, x, ""));
            jh_instruction_erase_from_parent(call);
            ++*(int *)context;
            return NULL;
        }
    }
    return NULL;
}

static jh_module *last_working;
static int guesses;

static jh_error *optimize(void *context, jh_module *working, const jh_hot *hot) {
    assert(context == heard && hot->calls > 0 && !hot->is_loop && hot->may_guess);
    last_working = working;
    if (strcmp(hot->function, "f")) return jh_error_new("not this one");
    jh_value_ref function;
    jh_error *error = jh_check_out_hot(working, true, &function);
    if (!error) error = jh_optimize_with(working, function, specialize, &guesses);
    return error ? error : jh_publish_optimized(working, &function, 1);
}

static void optimizers(void) {
    restart((jh_options){.optimize = optimize, .no_builtin_optimizer = true, .hot_threshold = 10});
    WORKS(submit(jh_load, "define i64 @slow(i64 %x, i64 %k) { %y = mul i64 %x, %k  %z = srem i64 %y, 10000  ret i64 %z }\n"
                          "define i64 @f(i64 %x) { %y = call i64 @slow(i64 %x, i64 2)  ret i64 %y }"));
    for (int x = 0; x < 2000; x++) assert(applied("f", x) == 2 * x);
    assert(guesses == 1 && heard[JH_EVENT_OPTIMIZED] == 1 && heard[JH_EVENT_OPTIMIZER_FAILED] == 1);
    assert(applied("f", 5001) == 2 && statistics().exits_taken == 1);
    FAILS(JH_ERROR_ARGUMENT, "freed", jh_clear(last_working));

    char *text;
    WORKS(jh_listing(host, NULL, "f", JH_TIER_OPTIMIZED, JH_LISTING_IR, &text));
    assert(!strstr(text, "srem"));
    jh_dispose_message(text);
    WORKS(jh_revert(host, NULL, "f"));
    assert(applied("f", 5001) == 2 && statistics().exits_taken == 1);
}

static jh_error *generate(void *context, jh_module *m, const char *name) {
    assert(context == heard);
    if (strncmp(name, "times", 5)) return jh_error_new("no such word");
    jh_value_ref function = begin(m, b, name);
    jh_build_ret(b, jh_build_mul(b, jh_get_param(function, 0), N(atoi(name + 5)), ""));
    return jh_publish(host, m);
}

static void generators(void) {
    restart((jh_options){.generate = generate});
    WORKS(submit(jh_load, "declare i64 @times7(i64)\ndeclare void @nonsense()\n"
                          "define i64 @f(i64 %x) { %y = call i64 @times7(i64 %x)  ret i64 %y }\n"
                          "define void @g() { call void @nonsense()  ret void }"));
    FAILS(JH_ERROR_UNDEFINED, "in @f: undefined symbol @times7", jh_check_defined(host, "f"));
    assert(applied("f", 6) == 42);
    WORKS(jh_check_defined(host, "f"));
    FAILS(JH_ERROR_SYSTEM, "no such word", call("g", NULL, 0, NULL));
}

static void working_modules(void) {
    jh_module *m;
    jh_value_ref g;
    jh_prepared *prepared;
    jh_assumption *usual;
    restart((jh_options){0});
    WORKS(submit(jh_load, "define i64 @g(i64 %x) { %y = add i64 %x, 1  ret i64 %y }"));
    WORKS(jh_assumption_new(host, &usual));
    WORKS(jh_working_module(host, &m));
    jh_value_ref f = begin(m, b, "f"), next = jh_build_call_by_name(b, "g", VALUES(jh_get_param(f, 0)), "");
    jh_build_ret(b, jh_build_select(b, jh_build_holds(b, usual, ""), next, N(0), ""));
    WORKS(jh_publish_functions(m, &f, 1));
    WORKS(jh_compile(host, "f", JH_TIER_OPTIMIZED));
    assert(applied("f", 1) == 2 && jh_assumption_holds(usual));
    WORKS(jh_assumption_invalidate(usual));
    assert(applied("f", 1) == 0 && !jh_assumption_holds(usual));
    jh_assumption_free(usual);

    WORKS(jh_clear(m));
    FAILS(JH_ERROR_ARGUMENT, "emptied", jh_optimize(m, f));
    FAILS(JH_ERROR_ARGUMENT, "hot code", jh_check_out_hot(m, false, &g));
    WORKS(jh_check_out(m, NULL, "g", JH_VERSION_PRISTINE, &g));
    FAILS(JH_ERROR_ARGUMENT, "polish", jh_run_passes(m, g, "polish"));
    WORKS(jh_run_passes(m, g, "promote,dead-code"));
    WORKS(jh_optimize(m, g));
    WORKS(jh_prepare_functions(m, &g, 1, true, &prepared));
    WORKS(submit(jh_publish, "define i64 @g(i64 %x) { ret i64 9 }"));
    FAILS(JH_ERROR_STALE, "@g", jh_commit(prepared));
    FAILS(JH_ERROR_STALE, "@g", jh_publish(host, m));
    FAILS(JH_ERROR_ARGUMENT, "emptied", jh_optimize(m, g));
    jh_module_free(m);

    jh_module *read = parse("define i64 @g(i64 %x) { ret i64 10 }");
    WORKS(jh_adopt(host, read, &m));
    WORKS(jh_prepare(host, m, &prepared));
    WORKS(jh_commit(prepared));
    assert(applied("g", 0) == 10);
    WORKS(jh_seal(host, "g"));
    FAILS(JH_ERROR_REFUSED, "sealed", jh_publish(host, read));
    jh_module_free(read), jh_module_free(m);
}

static int64_t ended;

static void units(void) {
    jh_unit *unit;
    jh_value_ref cell;
    void *address;
    restart((jh_options){0});
    WORKS(jh_define_data(host, "ended", &ended));
    jh_module *m = parse("@cell = global i64 5\n@ended = external global i64\n"
                         "define void @end() { store i64 1, ptr @ended  ret void }\n"
                         "@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 0, ptr @end, ptr null}]");
    WORKS(jh_unit_load(host, m, &unit));
    jh_module_free(m);
    WORKS(jh_unit_seal(unit));
    WORKS(jh_unit_run_constructors(unit));
    WORKS(jh_unit_data_address(unit, "cell", &address));
    ++*(int64_t *)address;
    WORKS(jh_working_module(host, &m));
    WORKS(jh_import(m, unit, "cell", &cell));
    begin(m, b, "f"), jh_build_ret(b, jh_build_load2(b, I64, cell, ""));
    WORKS(jh_publish(host, m));
    jh_module_free(m);
    FAILS(JH_ERROR_REFUSED, "@f still refers to @cell", jh_unit_unload(unit));
    jh_unit_free(unit);
    assert(applied("f", 0) == 6);
    WORKS(jh_release(host, "f"));
    assert(!ended);
    WORKS(jh_finish_unloading(host));
    assert(ended);
}

static void closures(void) {
    jh_code_guard *guard;
    restart((jh_options){0});
    WORKS(submit(jh_publish, "define internal void @lambda() { ret void }\ndefine i64 @make() { ret i64 ptrtoint (ptr @lambda to i64) }"));
    static uintptr_t closure;
    closure = (uintptr_t)result_of("make");
    WORKS(submit(jh_publish, "define i64 @make() { ret i64 0 }"));
    WORKS(jh_keep_code(host, &guard));
    WORKS(jh_release_address(host, (jh_code)closure));
    WORKS(jh_reclaim(host));
    assert(!heard[JH_EVENT_FREED]);
    jh_code_guard_free(guard);
    WORKS(jh_reclaim(host));
    assert(heard[JH_EVENT_FREED] == 2 && last_freed == closure);
    FAILS(JH_ERROR_UNDEFINED, "0x", jh_release_address(host, (jh_code)closure));
}

static void check_frames(const jh_backtrace *backtrace, uint32_t line) {
    const jh_frame *frame = jh_backtrace_frame(backtrace, 0);
    assert(!strcmp(frame->function, "f") && !strcmp(frame->file, "toy.lang") && frame->line == line);
    assert(!jh_backtrace_frame(backtrace, 1));
}

static void look_back(void) {
    jh_backtrace *backtrace;
    WORKS(jh_backtrace_new(&backtrace));
    check_frames(backtrace, 11);
    jh_backtrace_free(backtrace);
}

static jh_value give_state(void *context, const jh_deoptimization *failed) { return (void)context, failed->state[0]; }

static void faults(void) {
    restart((jh_options){.deoptimize = give_state});
    WORKS(jh_define_function(host, "look_back", look_back));
    jh_module *m = jh_module_create_with_name(host, "toy");
    jh_value_ref x = jh_get_param(begin(m, b, "f"), 0);
    jh_add_function(m, "look_back", jh_function_type(m, jh_void_type(), NULL, 0, false));
    jh_add_function(m, "llvm.experimental.guard", jh_function_type(m, jh_void_type(), TYPES(jh_int1_type()), true));
    jh_set_source(b, "f", "toy.lang", 10);
    jh_value_ref guard = jh_build_call_by_name(b, "llvm.experimental.guard", VALUES(jh_build_icmp(b, JH_INT_SGE, x, N(0), "")), "");
    jh_add_operand_bundle(guard, "deopt", VALUES(N(55)));
    jh_set_line(b, 11), jh_build_call_by_name(b, "look_back", NULL, 0, "");
    jh_set_line(b, 12), jh_build_ret(b, jh_build_sdiv(b, N(6), x, ""));
    WORKS(jh_check_supported(host, m));
    WORKS(jh_load(host, m));
    assert(applied("f", 2) == 3 && applied("f", -1) == 55 && !jh_error_backtrace(NULL));
    jh_error *fault = call("f", &(jh_value){JH_INT, {0}}, 1, NULL);
    check_frames(jh_error_backtrace(fault), 12);
    jh_error_free(fault), jh_module_free(m);
    m = parse("define void @g() { call void asm \"no_such_instruction\", \"\"()  ret void }");
    FAILS(JH_ERROR_UNSUPPORTED, "in @g", jh_check_supported(host, m));
    jh_module_free(m);
}

static void programs(const char *path) {
    jh_module *linked, *copy;
    uint64_t loaded, other;
    size_t changed;
    restart((jh_options){0});
    jh_module *parts[] = {
        parse("@count = global i64 0\ndefine void @start(i32 %n) { %w = sext i32 %n to i64  store i64 %w, ptr @count  ret void }\n"
              "define void @end() { store i64 -1, ptr @count  ret void }\n"
              "@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 0, ptr @start, ptr null}]\n"
              "@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 0, ptr @end, ptr null}]"),
        parse("@count = external global i64\ndefine i64 @get() { %n = load i64, ptr @count  ret i64 %n }"),
        parse("define i64 @one() { ret i64 1 }"), parse("define i64 @one() { ret i64 2 }")};
    WORKS(jh_link_modules(parts, 2, &linked));
    WORKS(jh_load_program(host, linked, (const char *[]){"libm.so.6"}, 1, &other));
    static char *arguments[] = {"a", "b", "c", NULL};
    WORKS(jh_run_constructors_with(host, arguments));
    assert(result_of("get") == 3);
    WORKS(jh_load_reloadable(host, parts[2], &loaded));
    WORKS(jh_reload(host, loaded, parts[3], &changed));
    assert(changed == 1 && result_of("one") == 2);
    WORKS(jh_run_destructors(host));
    assert(result_of("get") == -1);
    WORKS(jh_pristine_module(host, &copy));
    WORKS(jh_module_save(copy, path));
    WORKS(jh_module_open(host, path, &copy));
    assert(jh_get_named_function(copy, "one"));
    WORKS(jh_current_module(host, &copy));
    assert(jh_get_named_function(copy, "get"));
}

static void last_words(const jh_error *error) {
    assert(jh_error_kind_of(error) == JH_FAULT_TRAP && write(1, "done\n", 5) == 5);
    _exit(0);
}

int main(int count, char **arguments) {
    assert(count == 2);
    b = jh_create_builder();
    sizes(), optimizers(), generators(), working_modules(), units(), closures(), faults(), programs(arguments[1]);
    WORKS(jh_take_builder_error());

    jh_code trap;
    jh_on_fatal_error(last_words);
    WORKS(submit(jh_load, "declare void @llvm.trap()\ndefine void @trap() { call void @llvm.trap()  unreachable }"));
    WORKS(jh_function_address(host, "trap", &trap));
    trap();
    return 1;
}
