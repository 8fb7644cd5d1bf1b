// Prints a result, and how much of its code came from the cache. Its argument is the folder.

#include "checks.h"

int main(int count, char **arguments) {
    assert(count == 2);
    WORKS(jh_host_new(&(jh_options){.size = sizeof(jh_options), .threads = -1, .cache = arguments[1]}, &host));
    WORKS(submit(jh_load, "define i64 @answer() { ret i64 42 }"));
    int result = result_of("answer");
    jh_statistics all = {.size = sizeof all};
    WORKS(jh_read_statistics(host, &all));
    WORKS(jh_write_cache(host));
    printf("%d: %d hit, %d missed\n", result, (int)all.cache_hits, (int)all.cache_misses);
}
