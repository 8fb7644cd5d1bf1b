// Builds every kind of instruction, and checks what it prints as or what it computes in each tier.

#include "checks.h"

#define N(number) jh_const_int(m, I64, (uint64_t)(number), true)
#define N32(number) jh_const_int(m, I32, (uint64_t)(number), true)
#define REAL(number) jh_const_real(m, F64, number)
#define RETURNS(x, expected) returns(__LINE__, x, expected)
#define PRINTS(...) prints(__LINE__, (const char *[]){__VA_ARGS__, NULL})

static jh_module *m;
static jh_builder_ref b;
static jh_value_ref f, x;

// Starts a module with a function @f of %x.
static void start(void) {
    jh_module_free(m);
    m = jh_module_create_with_name(host, "built");
    f = begin(m, b, "f");
    x = jh_get_param(f, 0);
    jh_set_value_name(x, "x");
}

static jh_basic_block_ref block(void) { return jh_append_basic_block(f, NULL); }

static void prints(int line, const char **pieces) {
    char *text;
    expect(line, JH_OK, "", jh_print_module_to_string(m, &text));
    for (; *pieces; pieces++) {
        if (!strstr(text, *pieces)) {
            fprintf(stderr, "line %d: no `%s` in\n%s", line, *pieces, text);
            exit(1);
        }
    }
    jh_module_free(parse(text));
    jh_dispose_message(text);
}

static void returns(int line, int64_t argument, int64_t expected) {
    for (uint32_t tier = JH_TIER_BASELINE; tier <= JH_TIER_OPTIMIZED; tier++) {
        jh_unit *unit;
        jh_code code;
        expect(line, JH_OK, "", jh_unit_load(host, m, &unit));
        expect(line, JH_OK, "", jh_unit_compile(unit, NULL, tier));
        WORKS(jh_unit_function_address(unit, "f", &code));
        int64_t found = ((int64_t(*)(int64_t))code)(argument);
        if (found != expected) {
            fprintf(stderr, "line %d: %lld in tier %u, not %lld\n", line, (long long)found, tier, (long long)expected);
            exit(1);
        }
        jh_unit_free(unit);
    }
    prints(line, (const char *[]){NULL});
}

static void arithmetic(void) {
    typedef jh_value_ref binary(jh_builder_ref, jh_value_ref, jh_value_ref, const char *);
    static const struct {
        binary *build;
        const char *text;
    } operations[] = {
        {jh_build_add, "add i64"}, {jh_build_sub, "sub i64"}, {jh_build_mul, "mul i64"}, {jh_build_udiv, "udiv i64"},
        {jh_build_sdiv, "sdiv i64"}, {jh_build_urem, "urem i64"}, {jh_build_srem, "srem i64"}, {jh_build_shl, "shl i64"},
        {jh_build_lshr, "lshr i64"}, {jh_build_ashr, "ashr i64"}, {jh_build_and, "and i64"}, {jh_build_or, "or i64"},
        {jh_build_xor, "xor i64"}, {jh_build_nsw_add, "add nsw"}, {jh_build_nsw_sub, "sub nsw"},
        {jh_build_nsw_mul, "mul nsw"}, {jh_build_nuw_add, "add nuw"}, {jh_build_nuw_sub, "sub nuw"},
        {jh_build_nuw_mul, "mul nuw"}, {jh_build_exact_sdiv, "sdiv exact"}, {jh_build_exact_udiv, "udiv exact"},
        {jh_build_fadd, "fadd"}, {jh_build_fsub, "fsub"}, {jh_build_fmul, "fmul"}, {jh_build_fdiv, "fdiv"},
        {jh_build_frem, "frem"},
    };
    for (size_t i = 0; i < COUNT(operations); i++) {
        char text[32];
        start();
        jh_value_ref operand = operations[i].text[0] == 'f' ? REAL(2) : x;
        operations[i].build(b, operand, operand, "y");
        jh_build_ret(b, x);
        snprintf(text, sizeof text, "%%y = %s", operations[i].text);
        PRINTS(text);
    }

    start();
    jh_value_ref sum = jh_build_bin_op(b, JH_ADD, x, N(2), ""), half = jh_build_ashr(b, sum, N(1), "");
    jh_set_nsw(sum, true), jh_set_nuw(sum, true), jh_set_exact(half, true);
    jh_value_ref real = jh_build_fneg(b, jh_build_si_to_fp(b, half, F64, ""), "");
    jh_set_fast_math_flags(real, JH_FAST_MATH_NO_NANS | JH_FAST_MATH_ALLOW_CONTRACT);
    jh_value_ref is_less = jh_build_fcmp(b, JH_REAL_OLT, real, REAL(-3), "");
    jh_value_ref is_both = jh_build_and(b, is_less, jh_build_icmp(b, JH_INT_SGE, x, N(10), ""), "");
    jh_value_ref chosen = jh_build_select(b, is_both, jh_build_neg(b, x, ""), jh_build_not(b, x, ""), "");
    chosen = jh_build_select(b, jh_build_is_null(b, x, ""), N(77), jh_build_freeze(b, chosen, ""), "");
    jh_build_ret(b, jh_build_select(b, jh_build_is_not_null(b, jh_const_null(m, PTR), ""), N(1), chosen, ""));
    PRINTS("add nuw nsw", "ashr exact", "fneg nnan contract");
    RETURNS(10, -10), RETURNS(8, -9), RETURNS(0, 77);
}

static void casts(void) {
    start();
    jh_value_ref byte = jh_build_trunc(b, x, I8, ""), word = jh_build_sext(b, byte, I32, "");
    jh_value_ref real = jh_build_ui_to_fp(b, jh_build_zext(b, byte, jh_int16_type(), ""), jh_float_type(), "");
    real = jh_build_fp_trunc(b, jh_build_fp_ext(b, real, F64, ""), jh_float_type(), "");
    real = jh_build_bit_cast(b, jh_build_cast(b, JH_BIT_CAST, real, I32, ""), jh_float_type(), "");
    jh_value_ref twice = jh_build_add(b, jh_build_fp_to_ui(b, real, I64, ""), jh_build_fp_to_si(b, real, I64, ""), "");
    jh_value_ref address = jh_build_addr_space_cast(b, jh_build_int_to_ptr(b, twice, PTR, ""), jh_pointer_type(5), "");
    assert(jh_build_bit_cast(b, x, I64, "") == x && jh_build_int_cast2(b, x, I64, true, "") == x);
    jh_build_ret(b, jh_build_add(b, jh_build_ptr_to_int(b, address, I64, ""), jh_build_int_cast2(b, word, I64, true, ""), ""));
    RETURNS(0x1ff, 2 * 255 - 1);
}

static void conveniences(void) {
    start();
    jh_value_ref null = jh_const_pointer_null(m, PTR), real = jh_build_fp_cast(b, REAL(2.5), jh_float_type(), "");
    jh_value_ref cells = jh_build_ptr_diff2(b, I32, jh_build_gep2(b, I64, null, VALUES(x), ""), null, "");
    jh_build_ret(b, jh_build_add(b, cells, jh_build_fp_to_si(b, jh_build_fp_cast(b, real, F64, ""), I64, ""), ""));
    jh_basic_block_ref unfinished = block();
    jh_position_builder_at_end(b, unfinished), jh_build_neg(b, x, ""), jh_delete_basic_block(unfinished);
    RETURNS(20, 42);
    jh_add_global(m, I8, "between");
    jh_value_ref g = jh_add_function(m, "g", jh_global_get_value_type(f));
    assert(jh_get_first_function(m) == f && jh_get_next_function(f) == g && !jh_get_next_function(g));
}

static void types(void) {
    start();
    jh_type_ref pair = jh_named_struct_type(m, "pair", TYPES(I8, I64), false), packed = jh_struct_type(m, TYPES(I8, I64), true);
    jh_type_ref row = jh_array_type2(m, pair, 3), ty = jh_global_get_value_type(f);
    assert(row == jh_array_type2(m, pair, 3) && jh_int_type(128) == jh_int128_type() && jh_type_of(x) == I64);
    assert(jh_abi_size_of_type(m, row) == 48 && jh_abi_alignment_of_type(m, row) == 8);
    assert(jh_offset_of_element(m, pair, 1) == 8 && jh_offset_of_element(m, packed, 1) == 1);
    assert(jh_count_members(m, row) == 3 && jh_get_member_type(m, pair, 0) == I8 && jh_get_int_type_width(m, jh_int1_type()) == 1);
    assert(jh_get_return_type(m, ty) == I64 && jh_count_param_types(m, ty) == 1 && jh_get_param_type(m, ty, 0) == I64);
    assert(jh_get_type_kind(m, row) == JH_ARRAY_TYPE_KIND && jh_get_type_kind(m, PTR) == JH_POINTER_TYPE_KIND);
    assert(jh_get_type_kind(m, jh_void_type()) == JH_VOID_TYPE_KIND && jh_count_params(f) == 1);
    jh_value_ref reals[] = {jh_const_real(m, jh_half_type(), 1.5), jh_const_real(m, jh_bfloat_type(), 1.5),
                            jh_const_real(m, jh_x86_fp80_type(), 1.5), jh_const_real(m, jh_fp128_type(), 1.5)};
    jh_value_ref sum = REAL(0);
    for (int i = 0; i < 4; i++) sum = jh_build_fadd(b, sum, jh_build_cast(b, i < 2 ? JH_FP_EXT : JH_FP_TRUNC, reals[i], F64, ""), "");
    jh_value_ref wide = jh_const_int_of_arbitrary_precision(m, jh_int128_type(), 2, (uint64_t[]){1, 30});
    wide = jh_build_and(b, wide, jh_const_all_ones(m, jh_int128_type()), "");
    wide = jh_build_trunc(b, jh_build_lshr(b, wide, jh_const_int(m, jh_int128_type(), 64, false), ""), I64, "");
    jh_build_ret(b, jh_build_add(b, wide, jh_build_fp_to_si(b, sum, I64, ""), ""));
    RETURNS(0, 36);
    // A type outlives the module that it was asked of.
    start();
    assert(jh_abi_size_of_type(m, row) == 48);
}

static void globals(void) {
    static int64_t outside = 1000;
    start();
    jh_type_ref row = jh_array_type2(m, I64, 3), entry = jh_named_struct_type(m, "entry", TYPES(PTR, I64), false);
    jh_value_ref table = jh_add_global(m, row, "table"), index = jh_add_global(m, entry, "index");
    jh_set_initializer(table, jh_const_array2(m, I64, VALUES(N(10), N(20), N(30))));
    jh_set_linkage(table, JH_INTERNAL_LINKAGE), jh_set_global_constant(table, true);
    jh_set_unnamed_addr(table, true), jh_set_alignment(table, 64);
    jh_value_ref last = jh_const_gep2(row, table, VALUES(N(0), N(2)));
    jh_set_initializer(index, jh_const_named_struct(m, entry, VALUES(last, jh_const_ptr_to_int(f, I64))));
    jh_value_ref own = jh_add_global(m, jh_struct_type(m, TYPES(I64, jh_array_type2(m, I8, 3)), false), "own");
    jh_set_initializer(own, jh_const_struct(m, VALUES(N(200), jh_const_string(m, "hi", 2, false)), false));
    jh_set_thread_local(own, true);
    assert(jh_get_named_global(m, "table") == table && !jh_get_named_global(m, "f") && !jh_get_named_function(m, "g"));
    assert(jh_get_global_parent(own) == m && jh_is_constant(own) && !jh_is_constant(x));

    jh_value_ref sum = jh_build_load2(b, I64, jh_build_load2(b, PTR, jh_build_struct_gep2(b, entry, index, 0, ""), ""), "");
    jh_value_ref places[] = {jh_build_in_bounds_gep2(b, row, jh_add_alias(m, row, table, "other"), VALUES(N(0), x), ""), own,
                             jh_const_pointer(m, (uintptr_t)&outside), jh_const_int_to_ptr(N((uintptr_t)&outside), PTR)};
    for (size_t i = 0; i < COUNT(places); i++) sum = jh_build_add(b, sum, jh_build_load2(b, I64, places[i], ""), "");
    jh_type_ref measure = jh_function_type(m, I64, TYPES(PTR), false);
    jh_value_ref text = jh_build_global_string(b, "four", "");
    assert(text == jh_build_global_string(b, "four", ""));
    jh_build_ret(b, jh_build_add(b, sum, jh_build_call2(b, measure, jh_add_function(m, "strlen", measure), VALUES(text), ""), ""));
    PRINTS("@table = internal unnamed_addr constant", "align 64", "thread_local", "c\"hi\\00\"");
    RETURNS(1, 30 + 20 + 200 + 2000 + 4);
}

static void aggregates_and_memory(void) {
    start();
    jh_type_ref pair = jh_struct_type(m, TYPES(I64, I64), false), lanes = jh_vector_type(m, I64, 2);
    jh_value_ref vector = jh_build_insert_element(b, jh_const_int(m, lanes, 5, false), x, N(0), "");
    vector = jh_build_shuffle_vector(b, vector, jh_get_poison(m, lanes), jh_const_vector(m, VALUES(N32(1), N32(0))), "");
    jh_value_ref both = jh_build_insert_value(b, jh_get_undef(m, pair), jh_build_extract_element(b, vector, N(1), ""), 1, "");
    jh_value_ref cell = jh_build_alloca(b, I64, ""), cells = jh_build_array_alloca(b, I64, x, "");
    jh_value_ref store = jh_build_store(b, jh_build_extract_value(b, both, 1, ""), cell);
    jh_set_volatile(store, true), jh_set_alignment(store, 1), jh_set_alignment(cell, 32);
    jh_build_mem_set(b, cells, jh_const_int(m, I8, 0, false), N(16), 8);
    jh_build_mem_cpy(b, cells, 8, cell, 8, N(8));
    jh_value_ref addresses = jh_build_gep2(b, I64, cells, VALUES(jh_const_vector(m, VALUES(N(0), N(1)))), "");
    jh_value_ref second = jh_build_extract_element(b, addresses, N(1), "");
    jh_build_mem_move(b, second, 8, cells, 8, N(8));
    jh_build_atomic_rmw(b, JH_ATOMIC_RMW_BIN_OP_ADD, second, N(10), JH_ATOMIC_ORDERING_MONOTONIC, false);
    jh_build_fence(b, JH_ATOMIC_ORDERING_ACQUIRE_RELEASE, true, "");
    jh_value_ref swap = jh_build_atomic_cmp_xchg(b, second, N(13), N(99), JH_ATOMIC_ORDERING_SEQUENTIALLY_CONSISTENT,
                                                 JH_ATOMIC_ORDERING_ACQUIRE, false);
    jh_value_ref result = jh_build_load2(b, I64, second, "");
    jh_set_ordering(result, JH_ATOMIC_ORDERING_ACQUIRE);
    jh_build_ret(b, result);
    RETURNS(3, 99), RETURNS(4, 14);
    jh_set_weak(swap, true);
    PRINTS("store volatile", "align 32", "syncscope(\"singlethread\") acq_rel", "cmpxchg weak", "load atomic");
}

static void control(void) {
    start();
    jh_basic_block_ref entry = jh_get_insert_block(b), loop = block(), after = block(), ten = block(), other = block();
    assert(entry == jh_get_entry_basic_block(f) && jh_get_basic_block_parent(loop) == f && !jh_get_basic_block_terminator(entry));
    jh_value_ref jump = jh_build_br(b, loop);
    jh_position_builder_at_end(b, loop);
    jh_value_ref i = jh_build_phi(b, I64, "i"), sum = jh_build_variable(b, I64, "sum"), next = jh_build_add(b, i, N(1), "");
    jh_build_store(b, jh_build_add(b, jh_build_load2(b, I64, sum, ""), next, ""), sum);
    jh_build_cond_br(b, jh_build_icmp(b, JH_INT_SLT, next, x, ""), loop, after);
    jh_add_incoming(i, (jh_value_ref[]){N(0), next}, (jh_basic_block_ref[]){entry, loop}, 2);
    jh_position_builder_before(b, jump);
    jh_build_store(b, N(0), sum);
    jh_position_builder_at_end(b, after);
    jh_basic_block_ref never = jh_append_basic_block_beside(after, "never"), fault = block();
    jh_value_ref total = jh_build_load2(b, I64, sum, ""), choice = jh_build_switch(b, total, other, 3);
    jh_add_case(choice, N(10), ten), jh_add_case(choice, N(-1), never), jh_add_case(choice, N(-2), fault);
    jh_position_builder_at_end(b, never), jh_build_unreachable(b);
    jh_position_builder_at_end(b, fault), jh_build_trap(b);
    jh_position_builder_at_end(b, other), jh_build_ret(b, total);
    jh_position_builder_at_end(b, ten);
    jh_basic_block_ref target = block();
    jh_add_destination(jh_build_indirect_br(b, jh_block_address(f, target), 1), target);
    jh_position_builder_at_end(b, target), jh_build_ret(b, N(-10));
    RETURNS(100, 5050), RETURNS(4, -10);
}

static void calls(void) {
    start();
    jh_type_ref unary = jh_global_get_value_type(f), on_real = jh_function_type(m, F64, TYPES(F64), false);
    jh_value_ref down = jh_add_function(m, "down", unary), root = jh_add_function(m, "llvm.sqrt.f64", on_real);
    jh_set_function_call_conv(down, JH_TAIL_CALL_CONV), jh_set_linkage(down, JH_INTERNAL_LINKAGE);
    jh_add_attribute(down, JH_ATTRIBUTE_FUNCTION_INDEX, "memory(none)"), jh_add_attribute(down, 1, "noundef");
    jh_add_string_attribute(down, JH_ATTRIBUTE_FUNCTION_INDEX, "colour", "blue");
    assert(jh_add_function(m, "down", unary) == down && jh_get_named_function(m, "llvm.sqrt.f64") == root);
    jh_value_ref direct = jh_build_call_by_name(b, "down", VALUES(x), "");
    jh_value_ref indirect = jh_build_call2(b, unary, jh_build_freeze(b, down, ""), VALUES(x), "");
    jh_set_instruction_call_conv(indirect, JH_TAIL_CALL_CONV), jh_add_attribute(indirect, JH_ATTRIBUTE_RETURN_INDEX, "noundef");
    jh_value_ref real = jh_build_call2(b, on_real, root, VALUES(jh_build_si_to_fp(b, jh_build_add(b, direct, indirect, ""), F64, "")), "");
    jh_set_tail_call(real, true);
    assert(jh_get_called_value(real) == root);
    jh_value_ref same = jh_const_inline_asm(m, "", "=r,0", false, false);
    jh_build_ret(b, jh_build_call2(b, unary, same, VALUES(jh_build_fp_to_si(b, real, I64, "")), ""));

    jh_basic_block_ref entry = jh_append_basic_block(down, ""), last = jh_append_basic_block(down, ""), on = jh_append_basic_block(down, "");
    jh_position_builder_at_end(b, entry), jh_build_cond_br(b, jh_build_is_null(b, jh_get_param(down, 0), ""), last, on);
    jh_position_builder_at_end(b, last), jh_build_ret(b, N(8));
    jh_position_builder_at_end(b, on);
    jh_value_ref again = jh_build_call2(b, unary, down, VALUES(jh_build_sub(b, jh_get_param(down, 0), N(1), "")), "");
    jh_set_tail_call_kind(again, JH_TAIL_CALL_KIND_MUST_TAIL), jh_build_ret(b, again);
    PRINTS("musttail call tailcc", "memory(none)", "\"colour\"=\"blue\"", "tail call double @llvm.sqrt.f64");
    RETURNS(2000000, 4);

    jh_value_ref rest = jh_add_function(m, "rest", jh_function_type(m, jh_void_type(), TYPES(PTR), true));
    jh_add_type_attribute(rest, 1, "byval", I64), jh_add_attribute(rest, 1, "align(16)"), jh_set_gc(rest, "shadow-stack");
    jh_position_builder_at_end(b, jh_append_basic_block(rest, ""));
    jh_build_va_arg(b, jh_get_param(rest, 0), I32, ""), jh_build_ret_void(b);
    PRINTS("align 16 byval(i64)", "gc \"shadow-stack\"", "va_arg", "ret void");
}

static void exceptions(void) {
    start();
    jh_value_ref personality = jh_add_function(m, "__gcc_personality_v0", jh_function_type(m, I32, NULL, 0, true));
    jh_type_ref unary = jh_global_get_value_type(f);
    jh_basic_block_ref normal = block(), unwind = block();
    jh_set_personality_fn(f, personality);
    jh_value_ref result = jh_build_invoke2(b, unary, jh_add_function(m, "labs", unary), VALUES(x), normal, unwind, "");
    jh_position_builder_at_end(b, normal), jh_build_ret(b, result);
    jh_position_builder_at_end(b, unwind);
    jh_value_ref pad = jh_build_landing_pad(b, jh_struct_type(m, TYPES(PTR, I32), false), NULL, 1, "");
    jh_set_cleanup(pad, true), jh_add_clause(pad, jh_const_null(m, PTR)), jh_build_resume(b, pad);
    PRINTS("personality ptr @__gcc_personality_v0", "cleanup", "catch ptr null", "resume");
    RETURNS(-6, 6);
}

static void editing(void) {
    jh_module_free(m);
    m = parse("define i64 @f(i64 %x) { %big = icmp sgt i64 %x, -5  %y = mul i64 %x, 3  %z = add i64 %y, 1  ret i64 %z }");
    f = jh_get_named_function(m, "f");
    jh_basic_block_ref entry = jh_get_first_basic_block(f);
    jh_value_ref test = jh_get_first_instruction(entry), product = jh_get_next_instruction(test);
    assert(jh_get_icmp_predicate(test) == JH_INT_SGT && jh_const_int_get_sext_value(jh_get_operand(test, 1)) == -5);
    assert(jh_get_instruction_opcode(product) == JH_MUL && !jh_get_instruction_opcode(f) && jh_get_num_operands(product) == 2);
    assert(jh_get_operand(product, 0) == jh_get_param(f, 0) && jh_is_a_constant_int(jh_get_operand(product, 1)) == N(3));
    assert(jh_get_instruction_parent(product) == entry && !jh_get_next_basic_block(entry) && !strcmp(jh_get_value_name(f), "f"));
    assert(jh_get_basic_block_frequency(entry) < 0 && !jh_get_called_value(product));
    RETURNS(2, 7);
    jh_set_operand(jh_get_next_instruction(product), 1, N(100));
    jh_position_builder_before(b, product);
    jh_replace_all_uses_with(product, jh_build_shl(b, jh_get_param(f, 0), N(4), ""));
    jh_instruction_erase_from_parent(product);
    RETURNS(2, 132);
    jh_delete_function_body(f);
    assert(!jh_get_entry_basic_block(f) && begin(m, b, "f") == f);
    jh_build_ret(b, N(1));
    RETURNS(2, 1);
}

int main(void) {
    WORKS(jh_host_new(&(jh_options){.size = sizeof(jh_options), .threads = -1}, &host));
    b = jh_create_builder();
    arithmetic(), casts(), conveniences(), types(), globals(), aggregates_and_memory(), control(), calls(), exceptions(), editing();
    WORKS(jh_take_builder_error());
    jh_dispose_builder(b), jh_dispose_module(m), jh_host_free(host);
    puts("done");
}
