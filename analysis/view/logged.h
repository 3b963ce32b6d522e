/* Making a history of the texts that torch.compile logged: what the makers of its steps share.
 *
 * A node is followed by two things. Its identities come from its name, which AOTAutograd's graphs
 * and Inductor's keep, and from what Inductor says that a kernel holds or a node came from. Its
 * lines come from the comments in the graphs, and serve where nothing better was logged. */
#pragma once

#include "analysis/view/history_state.h"

typedef struct {
    UserLine place;
    const char *function; /* or NULL */
} LoggedLine;

typedef struct {
    Context *context;
    const Timeline *timeline;
    const TimelineEntry *entry;
    VEC(LoggedLine) lines; /* each is the node of the source step one past its place */
    Map line_nodes;        /* by location */
    Map identities;        /* by namespace, line and name, counting from 1 */
    Map saved;             /* by name: the line of a value that the backward graph may be given */
    bool is_split;         /* into parts that were compiled apart, and so use the same names */
} LoggedSteps;

/* Adds a line to a step's text. The format ends with no line break. */
void logged_printf(StepState *state, NodeId node, const char *format, ...) PRINTF_LIKE(3);
NodeId logged_add_node(StepState *state, LoggedNode node);
/* Both keep the list free of repeats, and of zero. */
void logged_add_id(IdList *list, int32_t id);
void logged_add_ids(IdList *list, const IdList *more);
/* Its node in the source step, which is added if it is new. */
NodeId logged_source_line(LoggedSteps *steps, LoggedLine line);
/* Has a map from each name among the step's nodes to the last node of that name. */
Map logged_index(const StepState *state);

/* logged_graph.c. `place` is the artifact's own among the log's. */
void logged_fill_graph(LoggedSteps *steps, const Artifact *artifact, int place, bool is_backward,
                       StepState *state);
/* Ties the nodes of a graph of Dynamo's to those of a post-grad graph. */
void logged_apply_mapping(const char *json, StepState *early, const StepState *post_grad);
void logged_fill_source(LoggedSteps *steps, StepState *state);

/* logged_guards.c. The text may be NULL. */
void logged_fill_guards(LoggedSteps *steps, const char *text, StepState *state);

/* logged_kernels.c. Either graph may be NULL. */
void logged_fill_kernels(LoggedSteps *steps, const char *text, bool is_backward,
                         const StepState *dynamo, const StepState *post_grad, StepState *state);
