/* The abstract interpreter: runs a graph on what is known of its arguments.
 *
 * It follows dtypes, sizes, strides, numbers, lists and the elements of small tensors, and needs
 * no tensor data. Profiling, constant folding and the cost of an unfused operator all use it. So
 * does running a graph for real: a hook then fills in each result's bytes once its shape is known.
 *
 * Where it cannot know something (a branch on tensor data, an operator that the table lacks) it
 * assumes, and says so in `assumptions`. */
#pragma once

#include "ir/build.h"

typedef struct Evaluator Evaluator;

typedef enum { HOOK_DECLINED, HOOK_DONE, HOOK_FAILED } HookResult;

typedef struct {
    void *state;
    /* May stand in for a node, a group say, by setting its outputs itself. */
    HookResult (*take_over)(Evaluator *evaluator, NodeId node);
    /* Sees each node once its outputs are set, and may improve on them. False is a failure. */
    bool (*after)(Evaluator *evaluator, NodeId node);
} EvalHooks;

/* What the random operators of one run share. */
typedef struct {
    const Tensor *seed;   /* the call's: one Long */
    const Tensor *chosen; /* that the graph has set in its place, or NULL */
    int64_t since_chosen; /* draws */
    Map counts;           /* of the other draws so far, by the user's node */
} Draws;

struct Evaluator {
    /* The caller zeroes it all, and sets these. */
    const Graph *graph;
    Diagnostic *diagnostic; /* or NULL */
    EvalHooks hooks;
    const Map *tensors;      /* a Tensor for an attribute path or a constant's name; or NULL */
    StringList *assumptions; /* or NULL */
    Device device;           /* of the tensors that it has to assume; NULL is the CPU */
    SizeScope *sizes;        /* where the arguments have symbols: its `site` is kept current */
    Draws *draws;            /* NULL where no numbers are drawn */
    NodeId drawing_node;     /* of another graph, if this one is its decomposition */
    bool exact;              /* data is at hand: fail rather than assume, and run every trip */
    bool spares_symbols; /* an element is left unknown where working it out would fix a symbol */
    bool no_grad;        /* the call is made with gradients off */

    /* Hooks may read these. */
    Arena arena; /* holds every datum that is made */
    VEC(Datum) values;
    NodeId node;
    const Overload *overload;         /* of the last node, or NULL if no row of the table ran it */
    Datum arguments[PARAMETER_LIMIT]; /* its arguments, with the defaults filled in */
    double repeats;  /* how many runs of the node this one stands for: long loops are cut short */
    bool has_spared; /* that has happened, since the caller cleared this */
    int64_t assumed; /* how often this run has assumed something */

    Map attributes; /* of objects, by path, once they have been read or set */
    Map followers;  /* for a Storage, the tensors over it whose elements are followed */
    Map noted;      /* the causes that `assumptions` has heard of */
    int64_t steps;
    bool unsure; /* a number or the path taken may hang on an assumption */
    bool grad_disabled;
};

/* Runs the whole graph. `arguments` has one datum for each of its inputs, and is not changed. It
 * may be called again, and then forgets the last run and the data that it made. */
bool eval_graph(Evaluator *evaluator, const Datum *arguments);
/* For a hook: runs another graph as part of this run, and appends its results. */
bool eval_other_graph(Evaluator *evaluator, const Graph *graph, const Datum *arguments,
                      DatumList *results);
/* Runs a group's subgraph on the group's inputs, and sets the group's outputs. */
bool eval_subgraph(Evaluator *evaluator, NodeId group);
/* A kernel for any sizes gives dense results, whatever layout eager mode would, and the next guard
 * sees that. If the group is one, `value` becomes a new tensor that lies as its result `index`. */
void eval_lay_out_result(Evaluator *evaluator, NodeId group, int index, ValueId value);
/* The group that a call to a guard's fallback stands in for. None for any other node. */
NodeId eval_fallback_group(const Graph *graph, NodeId call);
/* Runs one node whose inputs have been given values. Even under `exact` a number may come out
 * unknown, as the item of a tensor without data does. */
bool eval_node(Evaluator *evaluator, NodeId node);
void evaluator_free(Evaluator *evaluator);

void eval_set(Evaluator *evaluator, ValueId value, Datum datum);

static inline Datum eval_get(const Evaluator *evaluator, ValueId value)
{
    return value < evaluator->values.count ? evaluator->values.items[value] : (Datum){0};
}

static inline Datum eval_input(const Evaluator *evaluator, NodeId node, int index)
{
    return eval_get(evaluator, node_input(evaluator->graph, node, index));
}

static inline Datum eval_output(const Evaluator *evaluator, NodeId node, int index)
{
    return eval_get(evaluator, node_output(evaluator->graph, node, index));
}

/* The node of the user's graph that the current one draws random numbers for. */
static inline NodeId eval_drawing_node(const Evaluator *evaluator)
{
    return evaluator->drawing_node ? evaluator->drawing_node
                                   : node_first_origin(evaluator->graph, evaluator->node);
}

/* Of a prim::GetAttr or prim::SetAttr, as in a state_dict. NULL where the object is not known. */
const char *eval_attribute_path(Evaluator *evaluator, NodeId node);

/* The last node's argument of that name, or unknown if its schema has none. */
Datum eval_argument(const Evaluator *evaluator, const char *name);

/* The shape of self[indices], for a last node that has those arguments. Or NULL, and why. */
const Tensor *eval_indexed(Evaluator *evaluator, const char **refusal);

/* Whether it is a `condition` or a `mask`, which chooses elements and has no say in promotion. */
bool eval_is_selector(const Parameter *parameter);
/* The dtype that a pointwise overload computes in, under PyTorch's promotion rules. */
Dtype eval_compute_dtype(const Overload *overload, const Datum *arguments);

/* The best that can be said of a value from its declared type alone. */
Datum eval_assume(Arena *arena, const Type *type, Device device);
/* A copy of the tensor that was given under that name, with its elements if it is small; or
 * unknown. */
Datum eval_find_tensor(Arena *arena, const Map *tensors, const char *name);
/* Whether it is a tensor type with a dtype and all its sizes, so that nothing need be assumed. */
bool type_has_shape(const Type *type);
