/* irscope's own fuser. Lowering can make a kernel of any operators that have loop forms, so these
 * rules are only about what pays. A group is pointwise work, views and joins around at most one of
 *
 *   - reductions over the same rows, which take in both their producers and their consumers;
 *   - a product, a window or a scan, which takes in only what follows it;
 *   - a scatter or a sort, which takes in only what feeds it.
 */
#include "analysis/fusion/native.h"

#include "analysis/fusion/fuser.h"
#include "analysis/fusion/group.h"
#include "analysis/fusion/native_sums.h"
#include "analysis/fusion/native_writes.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/weights.h"
#include "ir/element.h"

enum { MEMBER_LIMIT = 256 };

static Verdict check_types(const Graph *graph, NodeId node)
{
    bool is_number = true;
    FOR_EACH_OUTPUT (output, graph, node) {
        const Type *type = value_type(graph, output);
        if (type->kind != TYPE_TENSOR)
            return native_is_view(graph, node)
                       ? routine(refuse(
                             REASON_UNSUPPORTED_OP,
                             "it gives a list of views, which kernels read where they lie", 0))
                       : refuse(REASON_UNSUPPORTED_OP, "{value} is not a tensor", output);
        if (!type->tensor.dtype || type->tensor.rank == RANK_UNKNOWN)
            return refuse(REASON_UNPROFILED,
                          "the call did not reach it, or gave {value} several types", output);
        if (!element_is_supported(type->tensor.dtype))
            return refuse(REASON_DTYPE, "{value} is {type}, a dtype that kernels lack", output);
        is_number &= type->tensor.dtype == DTYPE_LONG && type->tensor.rank == 0;
    }
    FOR_EACH_INPUT (input, graph, node)
        is_number &= !value_is_tensor(graph, input) || value_type(graph, input)->tensor.rank == 0;
    return is_number ? routine(refuse(REASON_UNSUPPORTED_OP,
                                      "it computes one integer, as a trace does for a size", 0))
                     : allow();
}

static Device device_of(const Graph *graph, NodeId node)
{
    return value_type(graph, node_output(graph, node, 0))->tensor.device;
}

static Verdict check_node(Fuser *fuser, NodeId node)
{
    const Graph *graph = fuser->graph;
    const Settings *settings = compilation_settings(fuser->compilation);
    if (fuser_owns(fuser, node))
        return allow();
    if (node_written_input(graph, node))
        return refuse(REASON_MUTATION, "it writes to {value}, and so is a kernel of its own",
                      node_written_input(graph, node));
    if (node_updated_inputs(graph, node))
        return refuse(REASON_MUTATION, "it updates {value}, and so runs by itself",
                      node_input(graph, node, __builtin_ctz(node_updated_inputs(graph, node))));
    if (node_overload(graph, node) && node_overload(graph, node)->row->rule == RULE_SEED)
        return routine(
            refuse(REASON_UNSUPPORTED_OP, "it is the call's seed, which kernels read", 0));
    if (node_is_random(graph, node))
        return refuse(REASON_UNSUPPORTED_OP, "it may draw random numbers, and is not spelled out",
                      0);
    if (node_overload(graph, node) && node_overload(graph, node)->row->rule == RULE_VIEW_DTYPE)
        return routine(refuse(REASON_UNSUPPORTED_OP,
                              "it reads the bytes of its input, so those have to be in memory", 0));
    if (!node_is_tensor_operator(graph, node) ||
        (!native_lowered_work(graph, node) && !native_is_view(graph, node)))
        return refuse(REASON_UNSUPPORTED_OP,
                      "it has no loop form, so it is left to the interpreter", 0);
    Verdict verdict = check_types(graph, node);
    if (!verdict_allows(verdict))
        return verdict;
    bool is_cuda = native_is_on_gpu(graph, node);
    if (!(is_cuda ? settings->gpu_fusion : settings->cpu_fusion))
        return (Verdict){REASON_FUSION_OFF, "fusion is off on its device",
                         .setting = is_cuda ? "gpu_fusion=true" : "cpu_fusion=true"};
    return verdict;
}

/* A view at the end of a kernel would gain nothing, and what a product takes is in memory anyway.
 */
static bool starts_group(Fuser *fuser, NodeId node)
{
    return !native_is_view(fuser->graph, node) &&
           native_lowered_work(fuser->graph, node) < WORK_WINDOW;
}

/* What a consumer may take in for now. */
typedef enum { TAKES_OWN_LOOPS, TAKES_MORE, TAKES_ALL } Round;

typedef struct {
    Fuser base;
    VEC(Summary) summaries; /* by group */
    Round round;
} NativeFuser;

static void add_member(const Graph *graph, NodeId node, Summary *summary)
{
    Work work = native_work(graph, node);
    summary->size++;
    summary->is_frozen |= work && node_is_frozen(graph, node);
    summary->rereads |= native_rereads(graph, node);
    if (work > summary->work) {
        summary->work = work;
        summary->core = node;
    }
}

Summary native_summarise(Fuser *fuser, NodeId node)
{
    const Graph *graph = fuser->graph;
    if (!fuser_owns(fuser, node)) {
        Summary alone = {0};
        add_member(graph, node, &alone);
        return alone;
    }
    NativeFuser *native = (NativeFuser *)fuser;
    vec_extend(&native->summaries, node - fuser->first_new + 1);
    Summary *summary = &native->summaries.items[node - fuser->first_new];
    NodeId first = node_next(graph, block_head(graph, node_subgraph(graph, node)));
    if (summary->first != first) {
        *summary = (Summary){.first = first};
        FOR_EACH_NODE (member, graph, node_subgraph(graph, node))
            add_member(graph, member, summary);
    }
    return *summary;
}

static bool sums_batch_on_gpu(const Graph *graph, const Summary *summary)
{
    return summary->work == WORK_REDUCTION && native_is_on_gpu(graph, summary->core) &&
           native_sums_batch(graph, summary->core);
}

static Verdict check_level(const Settings *settings, Work work)
{
    if (settings->opt_level == 0)
        return (Verdict){REASON_FUSION_OFF, "opt_level=0 leaves one operator a kernel",
                         .setting = "opt_level=3"};
    if (settings->opt_level == 1 && work >= WORK_REDUCTION)
        return (Verdict){REASON_FUSION_OFF, "opt_level=1 fuses no reductions or products",
                         .setting = "opt_level=3"};
    return allow();
}

static Verdict check_cores(const Graph *graph, const Summary *consumer, const Summary *producer)
{
    if (producer->work == WORK_SCATTER)
        return routine((Verdict){REASON_LOOPS,
                                 "no element of {node} is ready until all of them are",
                                 .obstacle = producer->core});
    if (consumer->work < WORK_REDUCTION || producer->work < WORK_REDUCTION)
        return allow();
    if (consumer->work == WORK_REDUCTION && producer->work == WORK_REDUCTION)
        return native_reduce_same_rows(graph, consumer->core, producer->core)
                   ? allow()
                   : (Verdict){REASON_LOOPS, "{node} reduces over other rows",
                               .obstacle = consumer->core};
    return routine((Verdict){producer->work == WORK_PRODUCT ? REASON_LIBRARY_CALL : REASON_LOOPS,
                             "each needs loops of its own, the second for {node}",
                             .obstacle = consumer->core});
}

/* Pointwise work and reductions with one reader come first. On the CPU products are next, as any
 * work can be their epilogue, and last is what others read as well.
 *
 * On a GPU the loops over rows have the first claim. What is left to a product, or stored by a sum
 * over the batch, is mostly a launch of its own, and a scatter would part a norm from its tail. */
static Round first_round(const Graph *graph, NodeId producer, const Summary *into, Work work,
                         bool is_shared)
{
    if (!native_is_on_gpu(graph, producer))
        return is_shared ? TAKES_ALL : work >= WORK_SCAN ? TAKES_MORE : TAKES_OWN_LOOPS;
    if (work == WORK_PRODUCT || (is_shared && sums_batch_on_gpu(graph, into)))
        return TAKES_ALL;
    return is_shared || work >= WORK_SCAN ||
                   (into->work == WORK_SCATTER && !native_takes_one_tensor(graph, producer))
               ? TAKES_MORE
               : TAKES_OWN_LOOPS;
}

/* Whether a group gains the work before a view by taking it in, though others read it too. */
static bool leads_to_work(Fuser *fuser, NodeId view, const Summary *taker)
{
    NodeId maker = native_viewed_whole(fuser->graph, view);
    Work work = maker ? native_summarise(fuser, maker).work : WORK_NONE;
    if (taker->work != WORK_POINTWISE)
        return (work == WORK_POINTWISE || work == WORK_MOVE) &&
               sums_batch_on_gpu(fuser->graph, taker);
    return native_is_on_gpu(fuser->graph, view) ? work == WORK_POINTWISE || work == WORK_PRODUCT
                                                : work == WORK_PRODUCT && !fuser_owns(fuser, maker);
}

static Verdict check_merge(Fuser *fuser, NodeId consumer, NodeId producer)
{
    const Graph *graph = fuser->graph;
    Summary into = native_summarise(fuser, consumer), from = native_summarise(fuser, producer);
    Verdict verdict =
        check_level(compilation_settings(fuser->compilation), MAX(into.work, from.work));
    if (!verdict_allows(verdict) || !verdict_allows(verdict = check_cores(graph, &into, &from)))
        return verdict;
    if (into.size + from.size > MEMBER_LIMIT)
        return refuse(REASON_LIMIT, "one kernel would hold over 256 operators", 0);
    if (!device_equal(device_of(graph, consumer), device_of(graph, producer)))
        return refuse(REASON_DEVICE, "the two are not on one device", 0);
    if (from.work && into.is_frozen != from.is_frozen)
        return routine(
            refuse(REASON_DEPENDENCY, "the first hangs only on weights, and runs once", 0));
    bool is_group = fuser_owns(fuser, consumer);
    if (from.work && into.rereads &&
        (is_group ? native_group_rereads(graph, consumer, producer) : into.work < WORK_WINDOW))
        return routine(refuse(
            REASON_LOOPS,
            "a product, window or gather in the second reads the first's result from memory", 0));
    bool is_shared = !node_serves_only(graph, producer, consumer);
    if (((NativeFuser *)fuser)->round < first_round(graph, producer, &into, from.work, is_shared))
        return refuse(REASON_SEVERAL_USERS, "others may have a better claim", 0);
    bool is_spread = native_count(graph, node_output(graph, producer, 0)) <
                     native_count(graph, node_output(graph, consumer, 0));
    bool is_needless = !from.work && !leads_to_work(fuser, producer, &into);
    if (is_shared && (is_needless || native_replaces_part(graph, producer) ||
                      (is_spread && from.work != WORK_REDUCTION && into.work != WORK_REDUCTION)))
        return routine(refuse(REASON_SEVERAL_USERS,
                              "others read {value} too, so it is better made once by itself", 0));
    if (is_spread && from.work >= WORK_SCAN &&
        (!is_group || native_group_broadcasts(graph, consumer, producer)))
        return refuse(from.work == WORK_PRODUCT ? REASON_LIBRARY_CALL : REASON_LOOPS,
                      "{value} is broadcast, so it would be computed many times over", 0);
    return allow();
}

/* A view or a product that nothing has joined needs no group. */
static Verdict why_alone(const Fuser *fuser, Work work)
{
    if (!work)
        return routine(refuse(REASON_UNSUPPORTED_OP,
                              "it is a view, which costs nothing: kernels read through its strides",
                              0));
    bool takes_epilogues =
        verdict_allows(check_level(compilation_settings(fuser->compilation), work));
    return refuse(REASON_LIBRARY_CALL,
                  takes_epilogues ? "the library runs it, and nothing after it could be an epilogue"
                                  : "the library runs it, and epilogues take opt_level=2",
                  0);
}

/* What has one reader joins it first. Else an operator that a move has carried past the scan could
 * end up with a product long before it, and be kept in memory all the while. */
static void fuse_block(Fuser *fuser, BlockId block)
{
    Graph *graph = fuser->graph;
    NativeFuser *native = (NativeFuser *)fuser;
    native->round = TAKES_OWN_LOOPS;
    fuser_scan_quietly(fuser, block);
    native->round = TAKES_ALL;
    IdList sums = native_list_batch_sums(fuser, block);
    native_join_fellow_readers(fuser, block, &sums);
    native->round = TAKES_MORE;
    fuser_scan_quietly(fuser, block);
    native->round = TAKES_ALL;
    if (sums.count > 1 && native_is_on_gpu(graph, sums.items[0])) {
        fuser_scan_quietly(fuser, block);
        native_join_small_sums(fuser, block, &sums);
    }
    vec_free(&sums);
    fuser_scan(fuser, block);
    FOR_EACH_NODE (node, graph, block) {
        FOR_EACH_BLOCK (inner, graph, node)
            fuse_block(fuser, inner);
        if (!verdict_allows(fuser_check_node(fuser, node)))
            continue;
        Summary summary = native_summarise(fuser, node);
        if (!fuser_owns(fuser, node) && (!summary.work || summary.work == WORK_PRODUCT)) {
            fuser->verdicts.items[node] = why_alone(fuser, summary.work);
            continue;
        }
        NodeId group = fuser_owns(fuser, node) ? node : fuser_group_alone(fuser, node);
        if (summary.is_frozen)
            node_set_attribute(graph, group, "frozen", literal_int(graph->context, 1));
    }
}

/* Why a write had to stay is known to the pass that tried to remove it. */
static void adopt_refusals(Fuser *fuser)
{
    FOR_EACH (remark, &fuser->compilation->remarks) {
        if (remark->verdict.reason == REASON_MUTATION && !remark->consumer)
            fuser->verdicts.items[remark->node] = remark->verdict;
    }
}

static void remove_if_unused(Graph *graph, NodeId node, void *state)
{
    (void)state;
    if (node_kind(graph, node) == PRIM_CONSTANT && !node_has_uses(graph, node))
        node_remove(graph, node);
}

static void note_limits(Compilation *compilation)
{
    const Graph *graph = compilation->graph;
    Context *context = graph->context;
    if (settings_executor(compilation_settings(compilation)) == EXECUTOR_DYNAMO)
        context_note(context, &compilation->notes,
                     "the groups are irscope's own, not Inductor's: for those, ask irwhy fusion");
    FOR_EACH_INPUT (result, graph, block_tail(graph, graph->root)) {
        if (value_is_tensor(graph, result) &&
            value_type(graph, result)->tensor.requires_grad == YES)
            context_note(
                context, &compilation->notes,
                "the native fuser compiles the forward pass alone, as under torch.no_grad()");
    }
}

bool pass_native_fuser(Compilation *compilation)
{
    static const FusionPolicy policy = {PRIM_FUSION_GROUP, check_node, starts_group, check_merge,
                                        .takes_lists = true};
    NativeFuser native = {0};
    Fuser *fuser = &native.base;
    note_limits(compilation);
    fuser_begin(fuser, compilation, &policy);
    adopt_refusals(fuser);
    fuse_block(fuser, fuser->graph->root);
    native_take_writes(fuser);
    fuser_end(fuser);
    vec_free(&native.summaries);
    rewrite_each(compilation->graph, compilation->graph->root, remove_if_unused, NULL);
    return true;
}
