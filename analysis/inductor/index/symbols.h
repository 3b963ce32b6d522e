/* The symbols that a graph's types are written in, as sizes of one IndexScope. */
#pragma once

#include "analysis/inductor/index/index.h"
#include "ir/text/scanner.h"
#include "ir/type.h"

/* Zeroed but for its scope, it is ready. */
typedef struct {
    IndexScope *scope;
    Map by_name;   /* s77 */
    Map by_number; /* SS(-2), where no text says more */
    Map by_hint;   /* `*`, which Dynamo gives one symbol for each size that it has seen */
} SymbolTable;

/* The texts of a Value's `symbolic`. A list that it lacks has a count of -1. */
typedef struct {
    Slice sizes[RANK_LIMIT], strides[RANK_LIMIT];
    int size_count, stride_count;
} ShapeText;

void shape_text_split(const char *symbolic, ShapeText *shape);

/* False if the text has a symbol that is not known yet, or is not understood. */
bool symbols_evaluate(SymbolTable *symbols, Slice text, Size *size);
/* Learns the one new symbol of a text from what all of that is seen to be. A bare name becomes
 * `seen` itself if that has symbols, and else a new symbol with it for a hint. */
void symbols_learn(SymbolTable *symbols, Slice text, Size seen);
/* The size that a type leaves open as `declared`, which is `seen` if it is new and has symbols. */
Size symbols_open_size(SymbolTable *symbols, int64_t declared, Size seen);
void symbols_free(SymbolTable *symbols);
