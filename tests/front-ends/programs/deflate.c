// Compresses and expands text with libdeflate at several levels, with both checksums.
#include <stdio.h>
#include <string.h>

#include "libdeflate.h"
#include "sample_text.h"

int main(int count, char **words) {
    enum { LENGTH = 1 << 16 };
    static char packed[2 * LENGTH], unpacked[LENGTH];
    char *text = sample_text(LENGTH + 1000);
    struct libdeflate_decompressor *expander = libdeflate_alloc_decompressor();
    unsigned sum = 0;
    for (int round = 0; round < atoi(words[1]); round++) {
        for (int level = 1; level <= (round % 8 ? 9 : 13); level += 4) {
            struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(level < 12 ? level : 10);
            size_t size = libdeflate_gzip_compress(compressor, text + round % 1000, LENGTH, packed, sizeof packed);
            libdeflate_free_compressor(compressor);
            for (int again = 0; again < 4; again++)
                if (libdeflate_gzip_decompress(expander, packed, size, unpacked, LENGTH, NULL)) return 1;
            if (memcmp(unpacked, text + round % 1000, LENGTH)) return 2;
            sum = libdeflate_adler32(sum % 65521, packed, size) + libdeflate_crc32(sum, unpacked, LENGTH);
        }
    }
    printf("%x\n", sum);
}
