#include "ir/foreign.h"

#include "ir/memory.h"

/* In a pattern, ? stands for any byte but zero, and _ for zero. */
static bool fits(const char *pattern, const char *start, size_t length)
{
    for (size_t i = 0; pattern[i]; i++) {
        if (i == length || !(pattern[i] == '?'   ? start[i] != '\0'
                             : pattern[i] == '_' ? start[i] == '\0'
                                                 : start[i] == pattern[i]))
            return false;
    }
    return true;
}

static const struct {
    const char *patterns[4], *description;
    size_t offset;
} kinds[FOREIGN_COUNT] = {
    [FOREIGN_ZIP] = {{"PK\3\4"},
                     "this is a zip archive, as a saved model is, where text is wanted"},
    [FOREIGN_COMPRESSED] = {{"\x1f\x8b", "\x28\xb5\x2f\xfd", "\xfd\x37zXZ_", "BZh?"},
                            "this is compressed, as only a graph or a log may be; unpack it"},
    [FOREIGN_TAR] = {{"ustar_00", "ustar  _"},
                     "this is a tar archive; unpack it, and give a file or a folder from it",
                     257},
    [FOREIGN_PICKLE] = {{"\x80\2", "\x80\3", "\x80\4", "\x80\5"},
                        "this is a pickle, as an old torch.save wrote; load the model, and write "
                        "its graph to a file with " HOW_TO_PRINT},
    [FOREIGN_ONNX] = {{"\x08?\x12"},
                      "this looks like an ONNX model; give the graph of the model that it was "
                      "exported from: " HOW_TO_PRINT},
    [FOREIGN_SAFETENSORS] = {{"?_______{", "??______{", "_?______{", "???_____{"},
                             "this is a safetensors file, which holds no graph; give it with "
                             "--tensors"},
    [FOREIGN_UTF16] = {{"\xff\xfe", "\xfe\xff", "?_?_", "_?_?"},
                       "this is UTF-16 text, as PowerShell's > writes it; save it as UTF-8, or "
                       "convert it with iconv -f UTF-16 -t UTF-8"},
};

static ForeignKind find_kind(const char *start, size_t length)
{
    for (ForeignKind kind = FOREIGN_ZIP; kind < FOREIGN_COUNT; kind++) {
        size_t offset = MIN(kinds[kind].offset, length);
        for (int i = 0; i < COUNT_OF(kinds[kind].patterns) && kinds[kind].patterns[i]; i++) {
            if (fits(kinds[kind].patterns[i], start + offset, length - offset))
                return kind;
        }
    }
    return FOREIGN_NONE;
}

/* C promises to take back one byte, but glibc and musl take eight. */
ForeignKind foreign_kind_of_file(FILE *file)
{
    char start[8];
    size_t length = fread(start, 1, sizeof start, file);
    for (size_t i = length; i > 0; i--)
        (void)ungetc((unsigned char)start[i - 1], file);
    return find_kind(start, length);
}

const char *foreign_describe(const char *start, size_t length)
{
    return kinds[find_kind(start, length)].description;
}
