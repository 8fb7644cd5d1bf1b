// Allocates and frees blocks of mixed sizes with mimalloc, and frees some on another thread.
#include <mimalloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCKS = 4096 };
static unsigned char *blocks[BLOCKS];

static void *free_all(void *unused) {
    for (int at = 0; at < BLOCKS; at++) mi_free(blocks[at]), blocks[at] = NULL;
    return unused;
}

int main(int count, char **words) {
    unsigned long state = 1, sum = 0;
    for (int round = 0; round < atoi(words[1]); round++) {
        for (int step = 0; step < 200000; step++) {
            state = state * 6364136223846793005ul + 1442695040888963407ul;
            unsigned char **block = &blocks[(state >> 33) % BLOCKS];
            sum += *block ? **block + mi_usable_size(*block) : 0;
            mi_free(*block);
            *block = mi_malloc(1 + (state >> 50) % (step % 64 ? 256 : 16000));
            **block = step;
        }
        pthread_t thread;
        if (round % 50 == 0 && (pthread_create(&thread, NULL, free_all, NULL) || pthread_join(thread, NULL))) return 1;
    }
    printf("%lu\n", sum);
}
