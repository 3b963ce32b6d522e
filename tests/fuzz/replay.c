/* Stands in for libFuzzer's main, with any compiler: it runs the target once on each file. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        FILE *file = fopen(arguments[i], "rb");
        if (!file) {
            perror(arguments[i]);
            return 2;
        }
        Buffer bytes = {0};
        for (int byte; (byte = getc(file)) != EOF;)
            buffer_putc(&bytes, (char)byte);
        (void)fclose(file);
        fprintf(stderr, "Running: %s\n", arguments[i]);
        LLVMFuzzerTestOneInput((const uint8_t *)buffer_text(&bytes), bytes.length);
        buffer_free(&bytes);
    }
    return 0;
}
