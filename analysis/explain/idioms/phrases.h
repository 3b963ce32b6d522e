/* The calls and operators in one line of the user's Python, and which of them made a node. */
#pragma once

#include "ir/build.h"
#include "ir/text/scanner.h"

enum { PHRASE_OPERAND_LIMIT = 10 };

typedef enum { PHRASE_CALL, PHRASE_OPERATOR, PHRASE_ATTRIBUTE, PHRASE_SUBSCRIPT } PhraseKind;

typedef struct {
    PhraseKind kind;
    Slice name; /* softmax, @, T, or [ */
    Slice text;
    /* A method's object comes first, and one passed by keyword includes the keyword. None, where
     * their places cannot be told. */
    Slice operands[PHRASE_OPERAND_LIMIT];
    int operand_count;
} Phrase;

typedef struct {
    const char *code;    /* with no indent or comment */
    Slice target, value; /* of `target = value`; for `return value` there is no target */
    VEC(Phrase) phrases; /* in the order in which they run */
    bool is_plain;       /* one whole statement, all of which runs once */
} Outline;

Outline outline_read(const char *code);
/* Of a tensor operator that came from this line; or NULL. */
const Phrase *outline_find(const Outline *outline, const Graph *graph, NodeId node);
/* The text of the node's input. It has no start where that cannot be told, and is empty where the
 * call leaves the argument to its default. */
Slice phrase_argument(const Phrase *phrase, const Graph *graph, NodeId node, int index);

/* Whether it needs no brackets as an operand. */
bool python_is_primary(Slice text);
/* Takes the next name that is neither an attribute nor in a string. False when none is left. */
bool python_take_variable(Slice *text, Slice *name);
bool python_mentions(Slice text, Slice name);

static inline bool slice_holds(Slice whole, Slice part)
{
    return part.start && part.start >= whole.start && slice_end(part) <= slice_end(whole);
}
