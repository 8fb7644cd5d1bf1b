// Replaces `answer` again and again, so that new code takes the place of freed code which had a breakpoint.
#include <assert.h>
#include <jithost.h>
#include <stdio.h>
#include <stdlib.h>

// Publishes a function that adds 1000 to its argument so many times, and checks that it does.
static void try(jh_host *host, const char *name, int steps) {
    static char text[1 << 20];
    int length = sprintf(text, "define i64 @%s(i64 %%x) {\n%%p = alloca i64\nstore volatile i64 %%x, ptr %%p\n", name);
    for (int at = 0; at < steps; at++)
        length += sprintf(text + length, "%%x%d = atomicrmw volatile add ptr %%p, i64 1000 monotonic\n", at);
    length += sprintf(text + length, "%%sum = load i64, ptr %%p\nret i64 %%sum }");
    jh_module *module;
    jh_function *function;
    jh_value argument = {JH_INT, {.integer = 7}}, result;
    assert(!jh_module_read(host, name, text, length, &module) && !jh_publish(host, module));
    assert(!jh_function_find(host, name, &function) && !jh_call(function, &argument, 1, &result));
    assert(result.of.integer == 7 + 1000 * steps);
    jh_function_free(function);
    jh_module_free(module);
}

int main(int count, char **arguments) {
    assert(count == 2);
    jh_host *host;
    assert(!jh_host_new(&(jh_options){.tier = JH_TIER_BASELINE, .threads = -1, .debugger = true}, &host));
    // Freed code waits until there is enough of it. These are large, and of many sizes, so that they overlap.
    for (int round = 0; round < atoi(arguments[1]); round++) {
        try(host, "other", 3000 + round * 7919 % 2000);
        assert(!jh_reclaim(host));
        try(host, "answer", 3000 + round * 104729 % 2000);
        assert(!jh_reclaim(host));
    }
    jh_host_free(host);
}
