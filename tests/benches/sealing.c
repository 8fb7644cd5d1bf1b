// Times five queries as units, with each way of sealing them, against the same code loaded for good into a sealed host.
//
//     cc -O2 tests/benches/sealing.c -I runtime/capi/include target/release/libjithost.a -lm -lpthread -ldl -o sealing

#define _POSIX_C_SOURCE 200809L
#include <jithost.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROWS = 1 << 14, WAYS = 4, TURNS = 2000 };

// Each query sums what its @row gives for each cell of a column.
static const char SCAN[] =
    "define i64 @scan(ptr noalias %column, i64 %rows, ptr noalias %groups) {\n"
    "entry: br label %row\n"
    "row: %i = phi i64 [0, %entry], [%next, %row]  %sum = phi i64 [0, %entry], [%total, %row]\n"
    "  %at = getelementptr i64, ptr %column, i64 %i  %cell = load i64, ptr %at\n"
    "  %part = call i64 @row(i64 %cell, ptr %groups)  %total = add i64 %sum, %part\n"
    "  %next = add i64 %i, 1  %more = icmp ult i64 %next, %rows  br i1 %more, label %row, label %done\n"
    "done: ret i64 %total }\n"
    "declare i64 @native(i64)\n"
    "declare i64 @brief(i64) nocallback nosync willreturn\n"
    "define i64 @row(i64 %x, ptr %groups) {";

static const struct {
    const char *name, *row;
} QUERIES[] = {
    {"filter", "%big = icmp sgt i64 %x, 500  %y = select i1 %big, i64 %x, i64 0  ret i64 %y }"},
    {"group", "%hash = mul i64 %x, -7046029254386353131  %slot = lshr i64 %hash, 54  %at = getelementptr i64, ptr %groups, i64 %slot\n"
              "%old = load i64, ptr %at  %new = add i64 %old, %x  store i64 %new, ptr %at  ret i64 %slot }"},
    {"lookup", "%slot = and i64 %x, 1023  %at = getelementptr i64, ptr %groups, i64 %slot  %found = load i64, ptr %at\n"
               "%y = sdiv i64 %found, 10  ret i64 %y }"},
    {"native call", "%y = call i64 @native(i64 %x)  ret i64 %y }"},
    {"brief call", "%y = call i64 @brief(i64 %x)  ret i64 %y }"},
};

typedef int64_t scan(const int64_t *, int64_t, int64_t *);

static int64_t native(int64_t x) { return x ^ x >> 3; }

static void check(jh_error *error) {
    if (error) fprintf(stderr, "%s\n", jh_error_message(error)), exit(1);
}

// The ways are: for good in a sealed host, a unit there, a sealed unit in a default host, and a plain unit there.
static scan *compile(int way, const char *text) {
    jh_host *host;
    jh_module *module;
    jh_unit *unit;
    jh_code code;
    check(jh_host_new(&(jh_options){.size = sizeof(jh_options), .sealed = way < 2, .threads = -1}, &host));
    check(jh_define_function(host, "native", (jh_code)native));
    check(jh_define_function(host, "brief", (jh_code)native));
    check(jh_module_read(host, "query", text, strlen(text), &module));
    check(way ? jh_unit_load(host, module, &unit) : jh_load(host, module));
    if (way == 2) check(jh_unit_seal(unit));
    check(way ? jh_unit_compile(unit, "scan", JH_TIER_OPTIMIZED) : jh_compile(host, "scan", JH_TIER_OPTIMIZED));
    check(way ? jh_unit_function_address(unit, "scan", &code) : jh_function_address(host, "scan", &code));
    return (scan *)code;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void) {
    static int64_t column[ROWS], groups[1024];
    for (int row = 0; row < ROWS; row++) column[row] = rand() % 1000;
    printf("%-12s %12s %12s %12s %12s\n", "", "sealed host", "unit in it", "sealed unit", "plain unit");
    for (size_t query = 0; query < sizeof QUERIES / sizeof *QUERIES; query++) {
        char text[2048];
        scan *code[WAYS];
        double best[WAYS];
        snprintf(text, sizeof text, "%s%s", SCAN, QUERIES[query].row);
        for (int way = 0; way < WAYS; way++) code[way] = compile(way, text), best[way] = 1e18;
        int64_t expected = code[0](column, ROWS, groups);
        for (int turn = 0; turn < TURNS * WAYS; turn++) {
            double start = now();
            if (code[turn % WAYS](column, ROWS, groups) != expected) return fputs("a wrong result\n", stderr), 1;
            double time = now() - start;
            if (time < best[turn % WAYS]) best[turn % WAYS] = time;
        }
        printf("%-12s %9.2f ns", QUERIES[query].name, best[0] / ROWS);
        for (int way = 1; way < WAYS; way++) printf(" %11.2fx", best[way] / best[0]);
        puts("");
    }
}
