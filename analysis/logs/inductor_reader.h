/* What the parts of the Inductor reader share. Each takes a line of its own section. */
#pragma once

#include "analysis/logs/inductor.h"
#include "analysis/logs/python_text.h"

/* Of one writer's lines. */
typedef struct {
    Context *context;
    int writer;
    InductorLog found;
    InductorGraph *graph;     /* the last */
    InductorSections section; /* that is being read */
    int64_t kept;             /* a count of what has been stored, to bound it */

    UserLine line;          /* from the last "# File:" */
    int node;               /* whose dependencies may continue on the next line, or -1 */
    bool in_writes;         /* rather than reads */
    const char *buffer;     /* whose users may continue on the next line */
    StringList comment_ops; /* for the wrapper's next call */
    bool in_wrapper;
    bool follows_prefix; /* the last line had one */
    bool is_timed;       /* the section's prefix has a time, and so is on each of its lines */
} InductorReader;

void inductor_read_graph(InductorReader *reader, const char *text);
void inductor_read_nodes(InductorReader *reader, const char *text);
void inductor_read_fusion(InductorReader *reader, const char *text);
void inductor_read_code(InductorReader *reader, const char *text);
/* Joins what the sections said, and makes the groups. */
void inductor_link(Context *context, InductorGraph *graph);

/* Adds it if it is new. Valid until the next is added. */
SchedulerBuffer *inductor_add_buffer(InductorGraph *graph, const char *name);
/* aten::mm for torch.ops.aten.mm.default and for extern_kernels.mm. */
const char *inductor_op_name(Context *context, const char *callee);
ScheduledKind inductor_call_kind(const char *callee);

/* What follows `prefix`, if the text starts with it; else NULL. */
static inline const char *past_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* What follows the first `mark`, or NULL. The text may be NULL too. */
static inline const char *past_mark(const char *text, const char *mark)
{
    const char *found = text ? strstr(text, mark) : NULL;
    return found ? found + strlen(mark) : NULL;
}

/* The text before any of `stops`, cut short if it is absurdly long. */
static inline const char *keep_until(InductorReader *reader, const char *text, const char *stops)
{
    size_t length = strcspn(text, stops);
    reader->kept += 1 + (int64_t)MIN(length, 4096) / 64;
    return context_intern(reader->context, text, MIN(length, 4096));
}
