/* An idiom's Python in the user's own names, and as an edit of their file where that is sure. */
#pragma once

#include "analysis/explain/idioms/idiom.h"
#include "analysis/explain/idioms/phrases.h"
#include "analysis/report/user_source.h"

typedef struct {
    Outline outline;  /* its code is "" where nothing gives it */
    SourceEdit place; /* with no file, unless that is at hand, the user's own, and unchanged */
} QuotedLine;

/* Zeroed but for the first two, it is ready. */
typedef struct {
    const Graph *graph;
    UserSources sources;
    Map comments; /* the code that the graph's text quotes, by FILE:LINE */
    bool has_read_comments;
    Map lines;
} Quoter;

/* The code at a location, from the graph's comments or else the file; or NULL. */
const char *quoter_code(Quoter *quoter, const char *location);
const QuotedLine *quoter_line(Quoter *quoter, NodeId node);
const Phrase *quoter_phrase(Quoter *quoter, NodeId node); /* or NULL */
/* The variable that the node's line gives its result to; it is empty if there is none. */
Slice quoter_variable(Quoter *quoter, NodeId node);
void quoter_free(Quoter *quoter);

/* A line of a file, without its indent and its comment; NULL past the end. */
const char *source_code_at(Context *context, const Source *file, int line, size_t *indent);

/* What the user wrote for each of a match's operands, and what is to stand in the root's line. */
typedef struct {
    Quoter *quoter;
    const Match *match;
    Slice
        texts[MATCH_OPERAND_LIMIT]; /* within their lines' code; empty for a default or a literal */
    bool is_placeholder[MATCH_OPERAND_LIMIT];
    bool is_complete; /* no operand is a guess, or holds only for this call */
    const char *python;
} Wording;

Wording match_word(Quoter *quoter, const Match *match);
/* Its Python, below comments on the names that do not mean what they do at the root's line. */
const char *wording_with_warnings(const Wording *wording);
/* Whether the source may use more of a result that shrinks than the graph shows, as x.shape does.
 */
bool wording_hides_sizes(const Wording *wording);
/* How the code at `place` can name that module ("torch", "torch.nn.functional"); or NULL. */
const char *module_spelling(Context *context, const SourceEdit *place, const char *module);
/* Whether a line of the function round `place`, after the line `after`, names the variable. */
bool function_mentions(Context *context, const SourceEdit *place, int after, Slice name);
/* Appends the edits that make the source mean just what was tried; or none. */
void wording_edit(const Wording *wording, Patch *edits);
