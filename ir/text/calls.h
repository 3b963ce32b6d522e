/* Calls as text, one a line: Float(6, 8), Float(8, strides=[2], device=cuda:0), 3, True, None
 * Lists, tuples, dicts and strings are written as in Python, and may hold tensors. */
#pragma once

#include "ir/datum.h"
#include "ir/diagnostic.h"

/* The arguments live in the context's arena. Their tensors have no bytes. */
typedef struct {
    int count;
    const Datum *arguments;
    const Position *positions; /* of each argument, or NULL where the call was never text */
    Position position;
} Call;

typedef VEC(Call) CallList;

/* Appends the source's calls. Blank lines and # comments are passed over, and "-" is a call with no
 * arguments. A tensor that names no device is on `device`. */
bool calls_read(Context *context, const Source *source, Device device, CallList *calls,
                Diagnostic *diagnostic);
/* One line, without its newline, that reads back as the same call when the CPU is the default. */
void call_print(const Call *call, Buffer *out);
