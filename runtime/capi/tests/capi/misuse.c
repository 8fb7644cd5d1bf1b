// Gives the builder null, stale, foreign and ill-typed handles: first by design, and then at random.

#include "checks.h"

#define N(number) jh_const_int(m, I64, number, false)
// The call fails, the thread hears of that, and the module can no longer be loaded.
#define SPOILS(text, call) (start(), (void)(call), spoilt(__LINE__, text))
// The call leads to no module.
#define STRAYS(text, call) (start(), (void)(call), FAILS(JH_ERROR_ARGUMENT, text, jh_take_builder_error()))

static jh_module *m;
static jh_builder_ref b;
static jh_value_ref f, x;

static void start(void) {
    jh_module_free(m);
    m = jh_module_create_with_name(host, "misused");
    f = begin(m, b, "f");
    x = jh_get_param(f, 0);
}

static void spoilt(int line, const char *text) {
    jh_error *error = jh_take_builder_error();
    jh_error_kind kind = jh_error_kind_of(error);
    expect(line, kind == JH_OK || kind == JH_ERROR_PANIC ? JH_ERROR_ARGUMENT : kind, text, error);
    expect(line, kind, text, jh_load(host, m));
    expect(line, kind, text, jh_verify_module(m));
}

static void by_design(void) {
    jh_host *other_host;
    WORKS(jh_host_new(NULL, &other_host));
    jh_module *other = jh_module_create_with_name(other_host, "other");
    jh_value_ref foreign = jh_const_int(other, I64, 1, false);
    jh_type_ref foreign_type = jh_array_type2(other, I8, 2);
    start();
    jh_value_ref stale = x;
    jh_basic_block_ref stale_block = jh_get_insert_block(b);
    jh_module *stale_module = m;
    jh_builder_ref stale_builder = jh_create_builder();
    jh_dispose_builder(stale_builder), jh_dispose_builder(stale_builder);

    SPOILS("is NULL", jh_build_add(b, x, NULL, ""));
    SPOILS("another module", jh_build_add(b, x, stale, ""));
    SPOILS("another module", jh_build_add(b, x, foreign, ""));
    SPOILS("another module", jh_build_br(b, stale_block));
    SPOILS("another host", jh_build_alloca(b, foreign_type, ""));
    SPOILS("a type is NULL", jh_build_load2(b, NULL, f, ""));
    SPOILS("the handle is not one", jh_const_null(m, (jh_type_ref)x));
    SPOILS("another function", (begin(m, b, "g"), jh_build_ret(b, x)));
    SPOILS("in @f: `add` cannot take (i64, double)", jh_build_add(b, x, jh_const_real(m, F64, 1), ""));
    SPOILS("the returned type is void, not i64", jh_build_ret_void(b));
    SPOILS("is called with (i64, i64)", jh_build_call_by_name(b, "f", VALUES(x, x), ""));
    SPOILS("undefined symbol @g", jh_build_call_by_name(b, "g", VALUES(x), ""));
    SPOILS("i64 is not a function type", jh_build_call2(b, I64, f, VALUES(x), ""));
    SPOILS("gives no value", jh_build_ret(b, jh_build_store(b, x, f)));
    SPOILS("`br` cannot take (i64)", jh_build_br(b, (jh_basic_block_ref)x));
    SPOILS("finished", (jh_build_ret(b, x), jh_build_ret(b, x)));
    SPOILS("replaced", (jh_delete_function_body(f), jh_build_ret(b, N(1))));
    SPOILS("no parameter 1", jh_get_param(f, 1));
    SPOILS("already declared", jh_add_global(m, I64, "f"));
    SPOILS("not a global variable", jh_set_initializer(f, N(1)));
    SPOILS("the initializer's type is i64, not i8", jh_set_initializer(jh_add_global(m, I8, "g"), N(1)));
    SPOILS("not a constant", jh_const_struct(m, VALUES(x), false));
    SPOILS("a member's type is i64, not i8", jh_const_array2(m, I8, VALUES(N(0))));
    SPOILS("double is not an integer type", jh_const_int(m, F64, 1, false));
    SPOILS("an array cannot hold", jh_array_type2(m, jh_void_type(), 1));
    SPOILS("`values` is NULL", jh_build_gep2(b, I8, f, NULL, 1, ""));
    SPOILS("no `jh_int_predicate` 3", jh_build_icmp(b, 3, x, x, ""));
    SPOILS("not `phi`", jh_add_incoming(jh_build_neg(b, x, ""), NULL, NULL, 0));
    SPOILS("does not access memory", jh_set_volatile(jh_build_neg(b, x, ""), true));
    SPOILS("no attribute `quick`", jh_add_attribute(f, JH_ATTRIBUTE_FUNCTION_INDEX, "quick"));
    SPOILS("no parameter 4000000000", jh_add_attribute(f, 4000000000u, "noundef"));
    SPOILS("only a working module", jh_build_holds(b, NULL, ""));
    SPOILS("UTF-8", jh_build_neg(b, x, "\xff"));

    STRAYS("the builder is NULL", jh_build_ret(NULL, x));
    STRAYS("the builder has been freed", jh_build_ret(stale_builder, x));
    STRAYS("not a builder", jh_build_ret((jh_builder_ref)m, x));
    STRAYS("no position", (jh_clear_insertion_position(b), jh_build_ret(b, x)));
    STRAYS("the module has been freed", (jh_module_free(m), jh_build_ret(b, x)));
    STRAYS("the module has been freed", jh_type_of(stale));
    STRAYS("the module has been freed", jh_add_global(stale_module, I64, "g"));
    STRAYS("the module has been freed", jh_position_builder_at_end(b, stale_block));
    assert(!jh_get_insert_block(b));
    STRAYS("from 1 to", jh_int_type(0));
    STRAYS("`host` is NULL", jh_module_create_with_name(NULL, ""));
    FAILS(JH_ERROR_ARGUMENT, "freed", jh_load(host, stale_module));
    FAILS(JH_ERROR_MODULE, "different type contexts", jh_load(host, other));
    jh_build_neg(b, x, "");
    FAILS(JH_ERROR_MODULE, "terminator", jh_publish(host, m));
    jh_host_free(other_host), jh_module_free(other), jh_module_free(stale_module);
}

static uint64_t seed = 1;
static void *pool[64];
static size_t pooled;

static uint32_t below(uint32_t bound) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(seed >> 33) % bound;
}

// Mostly a handle of this round, of any kind, and now and then one with a bit flipped.
static void *any(void) {
    uintptr_t handle = (uintptr_t)pool[below(below(8) && pooled < COUNT(pool) ? pooled : COUNT(pool))];
    return (void *)(below(30) ? handle : handle ^ (uintptr_t)1 << below(64));
}

static jh_type_ref any_type(void) {
    jh_type_ref types[] = {I64, I64, PTR, F64, jh_int1_type(), jh_void_type(), jh_vector_type(m, I32, 2),
                           jh_struct_type(m, TYPES(PTR, I32), false), jh_function_type(m, I64, TYPES(I64), false), any()};
    return types[below(COUNT(types))];
}

static void *anything(void) {
    uint32_t small = below(4), code = below(70);
    switch (below(44)) {
    case 0: return jh_build_bin_op(b, code, any(), any(), "");
    case 1: return jh_build_cast(b, code, any(), any_type(), "");
    case 2: return jh_build_not(b, any(), "");
    case 3: return jh_build_icmp(b, JH_INT_EQ, any(), any(), "");
    case 4: return jh_build_select(b, any(), any(), any(), "");
    case 5: return jh_build_load2(b, any_type(), any(), "");
    case 6: return jh_build_store(b, any(), any());
    case 7: return jh_build_in_bounds_gep2(b, any_type(), any(), VALUES(any()), "");
    case 8: return jh_build_struct_gep2(b, any_type(), any(), small, "");
    case 9: return jh_build_call2(b, any_type(), any(), VALUES(any()), "");
    case 10: return jh_build_invoke2(b, any_type(), any(), VALUES(any()), any(), any(), "");
    case 11: return jh_build_phi(b, any_type(), "");
    case 12: return jh_build_variable(b, any_type(), "v");
    case 13: return jh_build_extract_value(b, any(), small, "");
    case 14: return jh_build_shuffle_vector(b, any(), any(), any(), "");
    case 15: return jh_build_atomic_cmp_xchg(b, any(), any(), any(), 7, 7, small);
    case 16: return jh_build_landing_pad(b, any_type(), any(), 0, "");
    case 17: return jh_build_switch(b, any(), any(), 0);
    case 18: return jh_build_int_cast2(b, any(), any_type(), small, "");
    case 19: return jh_build_is_null(b, any(), "");
    case 20: return jh_append_basic_block(any(), "b");
    case 21: return jh_const_null(m, any_type());
    case 22: return jh_const_int(m, any_type(), code, true);
    case 23: return jh_const_vector(m, VALUES(any(), any()));
    case 24: return jh_const_named_struct(m, any_type(), VALUES(any(), any()));
    case 25: return jh_const_gep2(any_type(), any(), VALUES(any()));
    case 26: return jh_block_address(any(), any());
    case 27: return jh_add_function(m, small ? "g" : "llvm.ctpop.i64", any_type());
    case 28: return jh_add_alias(m, any_type(), any(), "a");
    case 29: return jh_get_operand(any(), small);
    case 30: return jh_get_next_instruction(any());
    case 31: return jh_get_called_value(any());
    case 32: jh_position_builder_at_end(b, any()); break;
    case 33: jh_position_builder_before(b, any()); break;
    case 34: jh_add_incoming(any(), (jh_value_ref[]){any()}, (jh_basic_block_ref[]){any()}, 1); break;
    case 35: jh_set_operand(any(), small, any()); break;
    case 36: jh_replace_all_uses_with(any(), any()); break;
    case 37: jh_instruction_erase_from_parent(any()); break;
    case 38: jh_add_attribute(any(), small - 1, "noundef"); break;
    case 39: jh_add_operand_bundle(any(), "deopt", VALUES(any())); break;
    case 40: jh_set_alignment(any(), code); break;
    case 41: jh_set_tail_call_kind(any(), small); break;
    case 42: jh_build_exit_unless(any(), any()); break;
    default: jh_set_value_name(any(), "n");
    }
    return NULL;
}

static void at_random(void) {
    int loaded = 0;
    for (int round = 0; round < 20000; round++) {
        start();
        void *first[] = {f, x, N(1), jh_get_insert_block(b), jh_build_neg(b, x, ""), jh_build_call_by_name(b, "f", VALUES(x), "")};
        memcpy(pool, first, sizeof first);
        pooled = COUNT(first);
        for (uint32_t steps = 1 + below(round % 2 ? 3 : 40); steps > 0; steps--) {
            void *made = anything();
            if (made) pool[pooled++] = made;
            jh_error *error = jh_take_builder_error();
            if (jh_error_kind_of(error) == JH_ERROR_PANIC) WORKS(error);
            jh_error_free(error);
        }
        if (round % 10 == 0) jh_dump_module(m);
        WORKS(jh_take_builder_error());
        jh_build_ret(b, x), jh_error_free(jh_take_builder_error());
        jh_unit *unit = NULL;
        jh_error *error = jh_unit_load(host, m, &unit);
        if (!error) loaded++, error = jh_unit_compile(unit, NULL, JH_TIER_BASELINE);
        if (jh_error_kind_of(error) == JH_ERROR_PANIC) WORKS(error);
        jh_error_free(error), jh_unit_free(unit);
    }
    assert(loaded > 100);
}

int main(void) {
    WORKS(jh_host_new(NULL, &host));
    b = jh_create_builder();
    by_design(), at_random();
    puts("done");
}
