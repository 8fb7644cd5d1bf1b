// Compiles each expression in x to machine code, and prints its values at 0, 1, 2 and 3.
//
//     cc examples/c/calculator.c $(pkg-config --cflags --libs jithost) -o calculator
//     ./calculator '2 * (x + 1)' 'x < 2 ? sqrt(x) : -x / 4'

#include <ctype.h>
#include <jithost.h>
#include <stdio.h>
#include <stdlib.h>

#define REAL jh_double_type()

typedef struct {
    const char *rest, *mistake;
    jh_module *module;
    jh_builder_ref b;
    jh_value_ref function;
} compiler;

static jh_value_ref expression(compiler *c);

static bool accept(compiler *c, char symbol) {
    while (isspace((unsigned char)*c->rest)) c->rest++;
    if (*c->rest != symbol) return false;
    c->rest += symbol != '\0';
    return true;
}

// The builder takes NULL for a value without harm, so nothing has to stop at a mistake.
static jh_value_ref complain(compiler *c) {
    if (!c->mistake) c->mistake = c->rest;
    return NULL;
}

static jh_value_ref up_to(compiler *c, char end) {
    jh_value_ref value = expression(c);
    return accept(c, end) ? value : complain(c);
}

static jh_value_ref operand(compiler *c) {
    if (accept(c, '-')) return jh_build_fneg(c->b, operand(c), "");
    if (accept(c, '(')) return up_to(c, ')');
    char name[32], *end;
    int length;
    if (sscanf(c->rest, "%31[a-z]%n", name, &length) == 1) {
        c->rest += length;
        if (!accept(c, '(')) return name[0] == 'x' && length == 1 ? jh_get_param(c->function, 0) : complain(c);
        // Any function of the maths library that has this type will do.
        jh_value_ref argument = up_to(c, ')');
        jh_type_ref type = jh_global_get_value_type(c->function);
        return jh_build_call2(c->b, type, jh_add_function(c->module, name, type), &argument, 1, "");
    }
    double number = strtod(c->rest, &end);
    if (end == c->rest) return complain(c);
    c->rest = end;
    return jh_const_real(c->module, REAL, number);
}

static jh_value_ref product(compiler *c) {
    for (jh_value_ref value = operand(c);;) {
        if (accept(c, '*')) value = jh_build_fmul(c->b, value, operand(c), "");
        else if (accept(c, '/')) value = jh_build_fdiv(c->b, value, operand(c), "");
        else return value;
    }
}

static jh_value_ref sum(compiler *c) {
    for (jh_value_ref value = product(c);;) {
        if (accept(c, '+')) value = jh_build_fadd(c->b, value, product(c), "");
        else if (accept(c, '-')) value = jh_build_fsub(c->b, value, product(c), "");
        else return value;
    }
}

// A sum, or `sum < sum ? expression : expression`.
static jh_value_ref expression(compiler *c) {
    jh_value_ref left = sum(c);
    if (!accept(c, '<')) return left;
    jh_value_ref is_less = jh_build_fcmp(c->b, JH_REAL_OLT, left, sum(c), "");
    jh_value_ref result = jh_build_variable(c->b, REAL, "result");
    jh_basic_block_ref arms[] = {jh_append_basic_block(c->function, "yes"), jh_append_basic_block(c->function, "no")};
    jh_basic_block_ref after = jh_append_basic_block(c->function, "after");
    jh_build_cond_br(c->b, is_less, arms[0], arms[1]);
    for (int arm = 0; arm < 2; arm++) {
        jh_position_builder_at_end(c->b, arms[arm]);
        jh_build_store(c->b, accept(c, "?:"[arm]) ? expression(c) : complain(c), result);
        jh_build_br(c->b, after);
    }
    jh_position_builder_at_end(c->b, after);
    return jh_build_load2(c->b, REAL, result, "");
}

static jh_error *tabulate(jh_host *host, jh_module *module) {
    jh_unit *unit = NULL;
    jh_code code;
    jh_error *error = jh_unit_load(host, module, &unit);
    // Compiling now makes an unknown function an error, where a call through a plain pointer could not return one.
    if (!error) error = jh_unit_compile(unit, NULL, JH_TIER_BASELINE);
    if (!error) error = jh_unit_function_address(unit, "expression.0", &code);
    for (int x = 0; !error && x < 4; x++) printf("%g%c", ((double (*)(double))code)(x), x < 3 ? ' ' : '\n');
    jh_unit_free(unit);
    return error;
}

int main(int count, char **arguments) {
    jh_host *host;
    jh_error *error = jh_host_new(NULL, &host);
    if (error) return fprintf(stderr, "%s\n", jh_error_message(error)), 1;
    jh_builder_ref b = jh_create_builder();
    for (int i = 1; i < count; i++) {
        compiler c = {.rest = arguments[i], .module = jh_module_create_with_name(host, "calculator"), .b = b};
        jh_type_ref type = jh_function_type(c.module, REAL, (jh_type_ref[]){REAL}, 1, false);
        c.function = jh_add_function(c.module, "expression.0", type);
        jh_position_builder_at_end(b, jh_append_basic_block(c.function, "entry"));
        jh_build_ret(b, up_to(&c, '\0'));
        if (c.mistake) {
            printf("a mistake before \"%s\"\n", c.mistake);
        } else if ((error = tabulate(host, c.module))) {
            puts(jh_error_message(error));
            jh_error_free(error);
        }
        jh_module_free(c.module);
    }
    jh_dispose_builder(b);
    jh_host_free(host);
    return 0;
}
