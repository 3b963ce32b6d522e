/* What a drawing shows, in no format: boxes, the clusters around them, and the edges between them.
 *
 * Boxes are in the order of the text, so the boxes of a cluster are a range. Place 0 is no box, and
 * the cluster around everything. Texts are the context's, and raw: they are escaped on the way out.
 */
#pragma once

#include "viz/draw.h"

typedef enum {
    BOX_OPERATOR,
    BOX_PORT, /* an input or a result */
    BOX_FUSED,
    BOX_KERNEL,   /* Inductor put it in a generated one */
    BOX_REPEATED, /* an earlier kernel computes it too */
    BOX_REFUSED,
    BOX_GUARD,
    BOX_FOLDED,
    BOX_ADDED,
    BOX_REMOVED,
    BOX_CHANGED,
    BOX_KIND_COUNT
} BoxKind;

typedef struct {
    BoxKind kind;
    const char *title;
    const char *detail, *remark; /* or NULL */
    const char *scope;           /* the module path, or NULL */
    NodeId node;                 /* or none */
    int cluster;
    bool is_control; /* it begins or ends a branch or a loop */
    bool is_focus;
    NodeId last_node; /* in a logged graph, where a box stands for a range of statements */
} Box;

typedef enum { CLUSTER_BLOCK, CLUSTER_GROUP, CLUSTER_SCOPE, CLUSTER_KIND_COUNT } ClusterKind;

typedef struct {
    ClusterKind kind;
    const char *title;
    NodeId node; /* whose subgraph it is, or none */
    int parent;  /* which comes before it */
} Cluster;

typedef enum { EDGE_DATA, EDGE_CONTROL, EDGE_REFUSED, EDGE_ADDED, EDGE_REMOVED } EdgeKind;

typedef struct {
    EdgeKind kind;
    int from, to;
    const char *shape, *remark; /* or NULL */
} Edge;

typedef struct {
    Context *context;
    VEC(Box) boxes;
    VEC(Cluster) clusters;
    VEC(Edge) edges;
    IdList box_of, cluster_of; /* by node, until boxes are merged or dropped */
    StringList notes;          /* what was folded or left out */
    bool folds_by_line;        /* its scopes are files and lines, and not modules */
} Picture;

void picture_build(Picture *picture, const Graph *graph, DrawOptions options);
/* Marks what the fuser refused in a picture of the step's graph. */
void picture_add_reasons(Picture *picture, PassHistory *history, int step);
/* For a logged step, in place of that. The boxes then have the history's nodes, not the graph's. */
void picture_add_statements(Picture *picture, PassHistory *history, int step);
void picture_build_diff(Picture *picture, const Diff *diff, DrawOptions options);
void picture_free(Picture *picture);

/* Moves each box's edges to `places[box]`. Those that lose an end, or repeat another, go. */
void picture_move_edges(Picture *picture, const int *places);
/* Keeps the boxes within `depth` edges of the focus. */
void picture_focus(Picture *picture, int depth);
/* Leaves at most `budget` boxes. */
void picture_fold(Picture *picture, int budget);
/* Drops the edges that would take long to lay out. */
void picture_bound_edges(Picture *picture);

void picture_print_dot(const Picture *picture, const char *title, Buffer *out);
