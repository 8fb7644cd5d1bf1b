// A copying collector, under code that is built here and runs on a coroutine and on two threads.
// Each collection unmaps the old space, so a reference that was missed is a fault.

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "checks.h"

#define N(number) jh_const_int(m, I64, number, false)
#define REF jh_pointer_type(1)

enum { CELLS = 400, STACK_BYTES = 256 << 10 };

typedef struct cell {
    int64_t number;
    struct cell *next, *moved;
} cell;

static cell *space;
static atomic_size_t used, collections;

static void *map(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(memory != MAP_FAILED);
    return memory;
}

static void evacuate(void *context, void **root) {
    cell *old = *root;
    if (!old) return;
    if (!old->moved) space[used] = *old, old->moved = &space[used++];
    *root = old->moved;
    (void)context;
}

// `stack` is the only one with roots, unless `world` has them.
static void copy(jh_world *world, const jh_stopped_stack *stack) {
    cell *old = space;
    space = map(CELLS * sizeof(cell));
    used = 0;
    collections++;
    WORKS(world ? jh_visit_roots(world, evacuate, NULL) : jh_visit_stack_roots(stack, evacuate, NULL));
    for (size_t scanned = 0; scanned < used; scanned++) evacuate(NULL, (void **)&space[scanned].next);
    assert(used < CELLS && munmap(old, CELLS * sizeof(cell)) == 0);
}

static void collect(void *unused) {
    jh_world *world;
    WORKS(jh_stop_the_world(host, 0, &world));
    copy(world, unused);
    WORKS(jh_resume_the_world(world));
}

// It takes and returns references, so no other thread's collection starts while it runs.
static cell *cons(int64_t number, void *next) {
    size_t index;
    while ((index = used++) >= CELLS) WORKS(jh_with_roots(host, &next, 1, collect, NULL));
    space[index] = (cell){number, next, NULL};
    return &space[index];
}

static ucontext_t main_context, own_context;
static jh_stack *main_stack, *own_stack;
static _Thread_local bool is_in_coroutine;

static void pause_here(void) {
    if (!is_in_coroutine) return;
    is_in_coroutine = false;
    WORKS(jh_stack_enter(main_stack));
    swapcontext(&own_context, &main_context);
}

static void resume(void) {
    is_in_coroutine = true;
    WORKS(jh_stack_enter(own_stack));
    swapcontext(&main_context, &own_context);
}

// @sum(n) makes a list of 1 to n, pausing at each step, and then adds it up.
static void build(void) {
    jh_module *m = jh_module_create_with_name(host, "lists");
    jh_builder_ref b = jh_create_builder();
    jh_add_function(m, "cons", jh_function_type(m, REF, TYPES(I64, REF), false));
    jh_add_function(m, "pause_here", jh_function_type(m, jh_void_type(), NULL, 0, false));
    jh_type_ref pair = jh_struct_type(m, TYPES(I64, REF), false);
    jh_value_ref f = begin(m, b, "sum"), list = jh_build_variable(b, REF, "list"), n = jh_build_variable(b, I64, "n");
    jh_basic_block_ref make = jh_append_basic_block(f, ""), add = jh_append_basic_block(f, ""), done = jh_append_basic_block(f, "");
    jh_set_gc(f, "statepoint-example");
    jh_build_store(b, jh_const_null(m, REF), list), jh_build_store(b, jh_get_param(f, 0), n), jh_build_br(b, make);

    jh_position_builder_at_end(b, make);
    jh_value_ref number = jh_build_load2(b, I64, n, ""), less = jh_build_sub(b, number, N(1), "");
    jh_build_store(b, jh_build_call_by_name(b, "cons", VALUES(number, jh_build_load2(b, REF, list, "")), ""), list);
    jh_build_call_by_name(b, "pause_here", NULL, 0, "");
    jh_build_store(b, less, n), jh_build_cond_br(b, jh_build_is_null(b, less, ""), add, make);

    jh_position_builder_at_end(b, add);
    jh_value_ref head = jh_build_load2(b, REF, list, "");
    jh_value_ref total = jh_build_add(b, jh_build_load2(b, I64, n, ""), jh_build_load2(b, I64, head, ""), "");
    jh_value_ref rest = jh_build_load2(b, REF, jh_build_struct_gep2(b, pair, head, 1, ""), "");
    jh_build_store(b, total, n), jh_build_store(b, rest, list), jh_build_cond_br(b, jh_build_is_null(b, rest, ""), done, add);
    jh_position_builder_at_end(b, done), jh_build_ret(b, total);

    WORKS(jh_define_function(host, "cons", (jh_code)cons));
    WORKS(jh_define_function(host, "pause_here", pause_here));
    WORKS(jh_load(host, m));
    jh_dispose_builder(b), jh_module_free(m);
}

static bool has_ended;

static void coroutine(void) {
    assert(applied("sum", 10) == 55);
    FAILS(JH_FAULT_STACK_OVERFLOW, "in dive", call("dive", NULL, 0, NULL));
    has_ended = true;
    pause_here();
}

static void check_frame(void *context, const jh_stopped_frame *frame) {
    assert(!strcmp(frame->function, "sum") && frame->size >= sizeof *frame);
    for (size_t root = 0; root < frame->root_count; root++) *(int64_t *)context += (*(cell **)frame->roots[root])->number;
}

static void *resume_elsewhere(void *world) { return jh_resume_the_world(world); }

// The coroutine has paused, and its list starts with this number.
static void inspect(int64_t newest) {
    jh_world *world, *again;
    jh_backtrace *backtrace;
    pthread_t other;
    void *error;
    WORKS(jh_stop_the_world(host, 60000000, &world));
    FAILS(JH_ERROR_REFUSED, "already", jh_stop_the_world(host, 0, &again));
    const jh_stopped_stack *stack = jh_world_stack(world, 0);
    for (size_t next = 1; !jh_stopped_stack_is_coroutine(stack); next++) assert((stack = jh_world_stack(world, next)));
    assert(jh_stopped_stack_range(stack).start == jh_stack_range(own_stack).start);
    int64_t seen = 0;
    WORKS(jh_visit_frames(stack, check_frame, &seen));
    WORKS(jh_stopped_stack_backtrace(stack, &backtrace));
    assert(seen == newest && !strcmp(jh_backtrace_frame(backtrace, 0)->function, "sum"));
    jh_backtrace_free(backtrace);
    assert(!pthread_create(&other, NULL, resume_elsewhere, world) && !pthread_join(other, &error));
    FAILS(JH_ERROR_ARGUMENT, "another thread", error);
    WORKS(jh_resume_the_world(world));
}

static void on_a_coroutine(void) {
    void *memory = map(STACK_BYTES);
    FAILS(JH_ERROR_ARGUMENT, "100 bytes", jh_stack_register(memory, 100, false, &own_stack));
    WORKS(jh_stack_register(memory, STACK_BYTES, true, &own_stack));
    WORKS(jh_stack_current(&main_stack));
    getcontext(&own_context);
    own_context.uc_stack = (stack_t){.ss_sp = jh_stack_range(own_stack).start, .ss_size = jh_stack_range(own_stack).bytes};
    makecontext(&own_context, coroutine, 0);
    has_ended = false;
    for (size_t step = 1; resume(), !has_ended; step++) {
        collect(NULL);
        assert(used == step);
        inspect(11 - (int64_t)step);
    }
    jh_stack_free(own_stack), jh_stack_free(main_stack), munmap(memory, STACK_BYTES);
}

static atomic_bool was_called_back;
static jh_interrupter *_Atomic worker;

static void call_back(void *unused) {
    collect(unused);
    was_called_back = true;
}

static void *work(void *is_worker) {
    jh_interrupter *own;
    if (is_worker) {
        WORKS(jh_interrupter_new(host, &own));
        worker = own;
    }
    for (int round = 0; round < 300 || !was_called_back; round++) assert(applied("sum", 100) == 5050);
    return NULL;
}

static void wait_for(void *thread) { assert(!pthread_join(*(pthread_t *)thread, NULL)); }

static void *kept;

// This frame's own reference follows its object while the others collect.
static void share(void *thread) {
    kept = cons(77, NULL);
    WORKS(jh_at_next_poll(worker, call_back, NULL));
    work(NULL);
    WORKS(jh_blocking(wait_for, thread));
    assert(((cell *)kept)->number == 77);
}

static void on_two_threads(void) {
    pthread_t other;
    size_t before = collections;
    worker = kept = NULL;
    was_called_back = false;
    assert(!pthread_create(&other, NULL, work, "worker"));
    while (!worker) sched_yield();
    WORKS(jh_with_roots(host, &kept, 1, share, &other));
    assert(collections > before + 100);
    jh_interrupter_free(worker);
}

static void copy_own(void *unused, const jh_stopped_stack *stack) { copy(unused, stack); }
static void collect_own(void *unused) { WORKS(jh_with_own_stack(host, copy_own, unused)); }

static void alone(void *unused) {
    void *first = cons(5, cons(6, NULL)), *list = first;
    WORKS(jh_with_roots(host, &list, 1, collect_own, unused));
    assert(list != first && used == 2 && ((cell *)list)->next->number == 6);
}

int main(void) {
    jh_world *world;
    WORKS(jh_host_new(&(jh_options){.sealed = true}, &host));
    FAILS(JH_ERROR_REFUSED, "stoppable", jh_stop_the_world(host, 0, &world));
    jh_host_free(host);

    const jh_options modes[] = {{.tier = JH_TIER_BASELINE}, {.tier = JH_TIER_OPTIMIZED}, {.hot_threshold = 20}, {.sealed = true, .stoppable = true}};
    space = map(CELLS * sizeof(cell));
    for (size_t mode = 0; mode < COUNT(modes); mode++) {
        WORKS(jh_host_new(&modes[mode], &host));
        build();
        WORKS(submit(jh_load, "@sink = global i8 0\ndefine void @dive() { call void @dive()  store volatile i8 0, ptr @sink  ret void }"));
        on_a_coroutine(), on_two_threads();
        WORKS(jh_holding(alone, NULL));
        jh_host_free(host);
    }
    puts("done");
}
