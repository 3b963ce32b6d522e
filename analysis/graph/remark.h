/* What a check answers, and the record of a decision that a compilation keeps. */
#pragma once

#include "ir/graph.h"

typedef enum {
    REASON_NONE,
#define X(name, key) REASON_##name,
#include "analysis/graph/reasons.def"
#undef X
    REASON_COUNT
} Reason;

/* "Allowed", or "refused, because". The text is only put together when someone asks for it. */
typedef struct {
    Reason reason;
    const char *why; /* {value}, {type} and {device} describe `value`; {node} is `obstacle` */
    ValueId value;
    NodeId obstacle;
    const char *setting; /* KEY=VALUEs, split by spaces, under which it would pass; or NULL */
    bool is_routine;     /* it costs nothing, or nothing could be done about it */
} Verdict;

typedef struct {
    NodeId node;
    NodeId consumer; /* that it could not be merged with; none if it was refused in itself */
    Verdict verdict;
    int step; /* of the pipeline */
} Remark;

typedef VEC(Remark) RemarkList;

static inline Verdict allow(void)
{
    return (Verdict){0};
}

static inline Verdict refuse(Reason reason, const char *why, ValueId value)
{
    return (Verdict){reason, why, value};
}

static inline Verdict routine(Verdict verdict)
{
    verdict.is_routine = true;
    return verdict;
}

static inline bool verdict_allows(Verdict verdict)
{
    return verdict.reason == REASON_NONE;
}

const char *reason_key(Reason reason);
void verdict_print(const Graph *graph, Verdict verdict, Buffer *out);

/* FILE:LINE, without any column. False, printing nothing, for NULL and for one with no file. */
bool location_print(const char *location, Buffer *out);
/* The user's FILE:LINE for a node. With none, the line of the dump, and with neither nothing. */
void node_print_place(const Graph *graph, NodeId node, Buffer *out);
/* aten::relu_ (cell.py:7) */
void node_print_mention(const Graph *graph, NodeId node, Buffer *out);
