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

const char *foreign_describe(const char *start, size_t length)
{
    static const struct {
        const char *patterns[4], *description;
    } kinds[] = {
        {{"PK\3\4"},
         "this is a zip archive, as a saved .pt model is; write its graph to a file with "
         "print(torch.jit.load(PATH).inlined_graph), or for a .pt2 with "
         "print(torch.export.load(PATH).graph)"},
        {{"\x80\2", "\x80\3", "\x80\4", "\x80\5"},
         "this is a pickle, as an old torch.save wrote; load the model, and write its graph to a "
         "file with " HOW_TO_PRINT},
        {{"\x08?\x12"},
         "this looks like an ONNX model; give the TorchScript graph of the model that it was "
         "exported from: " HOW_TO_PRINT},
        {{"?_______{", "??______{", "_?______{", "???_____{"},
         "this is a safetensors file, which holds no graph; give it with --tensors"},
        {{"\x1f\x8b"}, "this is compressed with gzip; unpack it, or pipe it through zcat"},
        {{"\xff\xfe", "\xfe\xff", "?_?_", "_?_?"},
         "this is UTF-16 text, as PowerShell's > writes it; save it as UTF-8, or convert it with "
         "iconv -f UTF-16 -t UTF-8"},
    };
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        for (int j = 0; j < COUNT_OF(kinds[i].patterns) && kinds[i].patterns[j]; j++) {
            if (fits(kinds[i].patterns[j], start, length))
                return kinds[i].description;
        }
    }
    return NULL;
}
