/* Files that are not text, told from their first bytes. */
#pragma once

#include <stdio.h>

#define HOW_TO_PRINT "print(torch.export.export(model, args))"
#define HOW_TO_START "give what torch.export.save or " HOW_TO_PRINT " writes, or a TORCH_TRACE log"

typedef enum {
    FOREIGN_NONE, /* it may be text */
    FOREIGN_ZIP,
    FOREIGN_COMPRESSED,
    FOREIGN_TAR,
    FOREIGN_PICKLE,
    FOREIGN_ONNX,
    FOREIGN_SAFETENSORS,
    FOREIGN_UTF16,
    FOREIGN_COUNT
} ForeignKind;

/* It looks at a few bytes only, and leaves them to be read. */
ForeignKind foreign_kind_of_file(FILE *file);
/* Where text was wanted: what the file is, and how to get something that can be read; or NULL. */
const char *foreign_describe(const char *start, size_t length);
