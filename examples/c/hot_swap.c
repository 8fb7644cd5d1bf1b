// Loads a module, calls it, replaces a function under a live handle, and survives a fault.
//
//     cargo build --release -p jit-host-capi
//     cc examples/c/hot_swap.c -I runtime/capi/include -L target/release -ljithost -o hot_swap
//     LD_LIBRARY_PATH=target/release ./hot_swap

#include <inttypes.h>
#include <jithost.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SHOP[] =
    "declare void @announce(i64)\n"
    "define i64 @share(i64 %total, i64 %people) { ret i64 %total }\n"
    "define i64 @bill(i64 %total, i64 %people) {\n"
    "  %share = call i64 @share(i64 %total, i64 %people)\n"
    "  call void @announce(i64 %share)\n"
    "  ret i64 %share\n"
    "}\n";

static const char FAIR_SHARE[] =
    "define i64 @share(i64 %total, i64 %people) {\n"
    "  %share = sdiv i64 %total, %people\n"
    "  ret i64 %share\n"
    "}\n";

static void announce(int64_t share) { printf("each pays %" PRId64 "\n", share); }

static void check(jh_error *error) {
    if (error) {
        fprintf(stderr, "error: %s\n", jh_error_message(error));
        exit(1);
    }
}

static jh_module *parse(jh_host *host, const char *name, const char *text) {
    jh_module *module;
    check(jh_module_read(host, name, text, strlen(text), &module));
    return module;
}

static jh_error *charge(jh_function *bill, int64_t total, int64_t people) {
    jh_value arguments[] = {{JH_INT, {.integer = total}}, {JH_INT, {.integer = people}}};
    return jh_call(bill, arguments, 2, NULL);
}

int main(void) {
    jh_host *host;
    check(jh_host_new(NULL, &host));
    check(jh_define_function(host, "announce", (jh_code)announce));
    jh_module *shop = parse(host, "shop", SHOP), *fair_share = parse(host, "fair share", FAIR_SHARE);
    check(jh_load(host, shop));

    jh_function *bill;
    check(jh_function_find(host, "bill", &bill));
    check(charge(bill, 120, 3));

    check(jh_publish(host, fair_share));
    check(charge(bill, 120, 3));

    jh_error *fault = charge(bill, 120, 0);
    printf("with nobody at the table: %s\n", jh_error_message(fault));
    jh_error_free(fault);
    check(charge(bill, 120, 4));

    jh_function_free(bill);
    jh_module_free(shop);
    jh_module_free(fair_share);
    jh_host_free(host);
    return 0;
}
