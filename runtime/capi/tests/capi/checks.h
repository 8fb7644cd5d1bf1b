// What the test programs share.

#include <assert.h>
#include <jithost.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAILS(kind, text, call) expect(__LINE__, kind, text, call)
#define WORKS(call) expect(__LINE__, JH_OK, "", call)
#define COUNT(array) (sizeof(array) / sizeof *(array))
// An array and its length, as two arguments.
#define VALUES(...) (jh_value_ref[]){__VA_ARGS__}, COUNT(((jh_value_ref[]){__VA_ARGS__}))
#define TYPES(...) (jh_type_ref[]){__VA_ARGS__}, COUNT(((jh_type_ref[]){__VA_ARGS__}))
#define I8 jh_int8_type()
#define I32 jh_int32_type()
#define I64 jh_int64_type()
#define F64 jh_double_type()
#define PTR jh_pointer_type(0)

static jh_host *host;

static inline void expect(int line, jh_error_kind kind, const char *text, jh_error *error) {
    if (jh_error_kind_of(error) != kind || !strstr(jh_error_message(error), text)) {
        fprintf(stderr, "line %d: kind %d: %s\n", line, (int)jh_error_kind_of(error), jh_error_message(error));
        exit(1);
    }
    jh_error_free(error);
}

static inline jh_module *parse(const char *text) {
    jh_module *module;
    WORKS(jh_module_read(host, "test.ll", text, strlen(text), &module));
    return module;
}

static inline jh_error *submit(jh_error *(*action)(const jh_host *, const jh_module *), const char *text) {
    jh_module *module = parse(text);
    jh_error *error = action(host, module);
    jh_module_free(module);
    return error;
}

static inline jh_error *call(const char *name, const jh_value *arguments, size_t count, jh_value *result) {
    jh_function *function;
    WORKS(jh_function_find(host, name, &function));
    jh_error *error = jh_call(function, arguments, count, result);
    jh_function_free(function);
    return error;
}

static inline int64_t result_of(const char *name) {
    jh_value result;
    WORKS(call(name, NULL, 0, &result));
    assert(result.kind == JH_INT);
    return result.of.integer;
}

static inline int64_t applied(const char *name, int64_t x) {
    jh_value result;
    WORKS(call(name, &(jh_value){JH_INT, {.integer = x}}, 1, &result));
    return result.of.integer;
}

// Starts a function from `i64` to `i64`.
static inline jh_value_ref begin(jh_module *module, jh_builder_ref b, const char *name) {
    jh_value_ref function = jh_add_function(module, name, jh_function_type(module, I64, TYPES(I64), false));
    jh_position_builder_at_end(b, jh_append_basic_block(function, "entry"));
    return function;
}
