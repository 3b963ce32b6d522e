/* Stands in for libFuzzer's main, with any compiler: it runs the target once on each file. */
#include "ir/file.h"
#include "tests/fuzz/fuzz.h"

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        MappingList files = {0};
        Diagnostic diagnostic;
        if (!file_map(arguments[i], &files, &diagnostic)) {
            fprintf(stderr, "%s\n", diagnostic.message);
            return 2;
        }
        fprintf(stderr, "Running: %s\n", arguments[i]);
        LLVMFuzzerTestOneInput((const uint8_t *)files.items[0].bytes, files.items[0].size);
        mappings_free(&files);
    }
    return 0;
}
