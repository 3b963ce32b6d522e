#include "analysis/inductor/index/symbols.h"

#include <stdio.h>

#include "ir/text/size_text.h"

static int split_list(const char **at, Slice *items)
{
    if (!*at || **at != '[')
        return -1;
    int count = 0, depth = 0;
    for (const char *start = ++*at; **at; ++*at) {
        depth += (**at == '(' || **at == '[') - (**at == ')' || **at == ']');
        if (depth > 0 || (!depth && **at != ','))
            continue;
        if (*at > start && count < RANK_LIMIT)
            items[count++] = slice_trim(slice_between(start, *at));
        start = *at + 1;
        if (depth < 0) {
            *at = start;
            return count;
        }
    }
    return -1;
}

void shape_text_split(const char *symbolic, ShapeText *shape)
{
    shape->size_count = split_list(&symbolic, shape->sizes);
    shape->stride_count = split_list(&symbolic, shape->strides);
}

static void remember(SymbolTable *symbols, Map *map, const void *key, size_t length, Size size)
{
    map_insert(map, key, length)->pointer = size_intern(&symbols->scope->sizes, size);
}

static bool recall(const Map *map, const void *key, size_t length, Size *size)
{
    const MapEntry *entry = map_find(map, key, length);
    if (entry)
        *size = size_of_expr(entry->pointer);
    return entry;
}

static bool find_known(void *symbols, Slice name, Size *size)
{
    return recall(&((SymbolTable *)symbols)->by_name, name.start, name.length, size);
}

bool symbols_evaluate(SymbolTable *symbols, Slice text, Size *size)
{
    if (find_known(symbols, text, size))
        return true;
    if (!size_parse_with(find_known, symbols, text, size))
        return false;
    remember(symbols, &symbols->by_name, text.start, text.length, *size);
    return true;
}

/* Dynamo makes no symbol of 0 or 1, and so takes any size to be at least 2. */
static Size new_symbol(SymbolTable *symbols, const char *name, Size seen)
{
    if (seen.expr || seen.value == 0 || seen.value == 1)
        return seen;
    return index_size_symbol(symbols->scope, name, seen.value,
                             *name == 'u' ? AT_LEAST(0) : AT_LEAST(2));
}

/* A text with a number tried for its one unknown name. */
typedef struct {
    SymbolTable *symbols;
    Slice unknown;
    int64_t guess;
} Trial;

static bool find_or_guess(void *state, Slice name, Size *size)
{
    Trial *trial = state;
    if (find_known(trial->symbols, name, size)) {
        *size = size_of(size->value);
        return true;
    }
    trial->unknown = trial->unknown.start ? trial->unknown : name;
    *size = size_of(trial->guess);
    return name.length == trial->unknown.length &&
           memcmp(name.start, trial->unknown.start, name.length) == 0;
}

void symbols_learn(SymbolTable *symbols, Slice text, Size seen)
{
    Trial trial = {symbols, .guess = 2};
    Size size;
    if (!size_parse_with(find_or_guess, &trial, text, &size) || !trial.unknown.start)
        return;
    if (trial.unknown.length < text.length) {
        /* Sizes grow with their symbols, so bisection finds the least that will do. */
        int64_t low = 0;
        for (int64_t high = INT32_MAX; low < high;) {
            trial.guess = (low + high) / 2;
            if (size_parse_with(find_or_guess, &trial, text, &size) && size.value < seen.value)
                low = trial.guess + 1;
            else
                high = trial.guess;
        }
        trial.guess = low;
        if (seen.expr || !size_parse_with(find_or_guess, &trial, text, &size) ||
            size.value != seen.value)
            return;
        seen = size_of(low);
    }
    Slice name = trial.unknown;
    const char *copy = arena_string(&symbols->scope->sizes.arena, name.start, name.length);
    remember(symbols, &symbols->by_name, name.start, name.length, new_symbol(symbols, copy, seen));
}

Size symbols_open_size(SymbolTable *symbols, int64_t declared, Size seen)
{
    Map *map = declared == SIZE_UNKNOWN ? &symbols->by_hint : &symbols->by_number;
    int64_t key = declared == SIZE_UNKNOWN ? seen.value : declared;
    Size size;
    if (recall(map, &key, sizeof key, &size))
        return size;
    char name[32];
    snprintf(name, sizeof name, "s%u", symbols->by_hint.count + symbols->by_number.count);
    size = new_symbol(symbols, name, seen);
    remember(symbols, map, &key, sizeof key, size);
    return size;
}

void symbols_free(SymbolTable *symbols)
{
    map_free(&symbols->by_name);
    map_free(&symbols->by_number);
    map_free(&symbols->by_hint);
}
