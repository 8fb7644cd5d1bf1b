// Hashes a long input and many short ones, with whichever implementation BLAKE3 picks for the processor.
#include <stdio.h>

#include "blake3.h"
#include "sample_text.h"

static void hash(const char *text, size_t length, uint8_t *key) {
    blake3_hasher hasher;
    blake3_hasher_init_keyed(&hasher, key);
    blake3_hasher_update(&hasher, text, length);
    blake3_hasher_finalize(&hasher, key, BLAKE3_KEY_LEN);
}

int main(int count, char **words) {
    enum { LENGTH = 1 << 20 };
    char *text = sample_text(LENGTH);
    uint8_t key[BLAKE3_KEY_LEN] = {0};
    for (int round = 0; round < 16 * atoi(words[1]); round++) {
        hash(text, LENGTH - round % 999, key);
        for (int length = 0; length < 16000; length += 1001) hash(text, length, key);
    }
    printf("%x\n", checksum(key, sizeof key));
}
