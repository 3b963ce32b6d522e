/* What the model knows of a graph's boundaries beyond what a log would say: the user's operators,
 * why each buffer is stored, and what a changed copy would save. */
#include "analysis/explain/fusion/kernels.h"
#include "analysis/inductor/rewrite/attention.h"

enum { MATCHES_TRIED = 3, SCAN_LIMIT = 64 }; /* for one finding */
static const double LEAST_SAVING = 0.02;     /* of a boundary's bytes, for a fix to be offered */
static const double LEAST_REREAD = 0.05; /* of all the bytes, for a second load to be a finding */

GraphModel *model_new(KernelReport *report)
{
    vec_push(&report->models, NEW(GraphModel, 1));
    return vec_last(&report->models);
}

void model_free(GraphModel *model)
{
    advisor_free(&model->advisor);
    prediction_free(&model->prediction);
    program_free(&model->program);
    dump_free(&model->dump);
    free(model);
}

static const Graph *input_of(const GraphModel *model)
{
    return model->prediction.compilation.job.input;
}

static NodeId user_node_of(const GraphModel *model, NodeId node)
{
    NodeId origin = node_first_origin(model->prediction.compilation.graph, node);
    return origin < input_of(model)->nodes.count ? origin : 0;
}

NodeId model_user_node(const GraphModel *model, const char *name)
{
    const Origin *origin = inductor_origin(&model->prediction.kernels, name);
    return origin ? user_node_of(model, origin->node) : 0;
}

static const LoweredOperation *operation_of(const GraphModel *model, const SchedulerNode *node)
{
    return &model->prediction.lowered->operations
                .items[node - model->prediction.kernels.nodes.items];
}

/* A library call is among a loop's nodes if the loop only lays its argument out. */
static bool does_loop_work(const Graph *graph, NodeId node)
{
    return !(graph_node(graph, node)->op->flags & (OP_VIEW | OP_LIBRARY)) ||
           node_is_named(graph, node, CASTS "|contiguous|clone");
}

/* `pieces` has, for each of the user's nodes, the one piece that stands for all of its own. */
static void add_operator(GraphModel *model, SchedulerNode *node, NodeId piece, const char **pieces,
                         Map *seen)
{
    const Graph *graph = model->prediction.compilation.graph, *input = input_of(model);
    NodeId user = user_node_of(model, piece);
    const char *name = fx_node_name(graph, piece);
    if (!name || piece == block_tail(graph, graph->root) ||
        (user && map_insert(seen, &user, sizeof user)->number++))
        return;
    pieces[user] = user && pieces[user] ? pieces[user] : context_string(graph->context, name);
    vec_push(&node->origins, pieces[user]);
    /* Attention that Inductor has recognised is no longer the product that it ends with. */
    bool is_attention = node->call && strstr(node->call, "scaled_dot_product") &&
                        node_is_named(input, user, PRODUCTS "|einsum");
    vec_push(&node->ops, is_attention ? "aten::scaled_dot_product_attention"
                         : user       ? node_op_name(input, user)
                                      : node_op_name(graph, piece));
}

/* Gives a node the user's operators in place of their pieces, and leaves mere views out. */
static void name_operators(GraphModel *model, SchedulerNode *node, const char **pieces)
{
    const Graph *graph = model->prediction.compilation.graph;
    const LoweredOperation *operation = operation_of(model, node);
    Map seen = {0};
    node->origins.count = node->ops.count = 0;
    for (int i = operation->nodes.count - 1; operation_is_loops(operation) && i >= 0; i--) {
        if (does_loop_work(graph, operation->nodes.items[i]))
            add_operator(model, node, operation->nodes.items[i], pieces, &seen);
    }
    if (!node->origins.count && operation->maker)
        add_operator(model, node, operation->maker, pieces, &seen);
    map_free(&seen);
}

bool model_predict(KernelReport *report, GraphModel *model, const Job *job, Diagnostic *diagnostic)
{
    if (!inductor_predict(&model->prediction, job, diagnostic))
        return false;
    InductorGraph *kernels = &model->prediction.kernels;
    const char **pieces = NEW(const char *, job->input->nodes.count);
    FOR_EACH (node, &kernels->nodes)
        name_operators(model, node, pieces);
    free((void *)pieces);
    int launches = 0;
    FOR_EACH (group, &kernels->groups) {
        /* A log that has the scheduler's names has the same ones. */
        if (!node_moves_nothing(group_leader(kernels, group)) &&
            !(model->observed && inductor_is_scheduled(model->observed)))
            group->name = model->observed
                              ? "a kernel"
                              : context_printf(report->context, "kernel %d", ++launches);
    }
    advisor_begin(&model->advisor, &model->prediction, job->input->source, &report->trial_budget);
    return true;
}

static const LoweredBuffer *stored_by(const GraphModel *model, const SchedulerNode *node)
{
    const LoweredOperation *operation = operation_of(model, node);
    return operation->outputs.count
               ? &model->prediction.lowered->buffers.items[operation->outputs.items[0]]
               : NULL;
}

/* "it reads too many tensors (9, and realize_acc_reads_threshold is 8)" */
const char *model_stored_words(const GraphModel *model, const SchedulerNode *node)
{
    const LoweredBuffer *buffer = stored_by(model, node);
    const StoredRule *rule = stored_rule(buffer ? buffer->reason : STORED_CALL_RESULT);
    const Setting *setting = rule->setting ? setting_find(rule->setting, &(Diagnostic){0}) : NULL;
    if (!setting)
        return rule->words;
    Buffer text = {0};
    buffer_printf(&text, buffer->measure ? "%s (%d, and " : "%s (", rule->words, buffer->measure);
    buffer_printf(&text, "%s is ", setting->key);
    setting_print(setting, compilation_settings(&model->prediction.compilation), &text);
    buffer_putc(&text, ')');
    return context_take(input_of(model)->context, &text);
}

static void explain_call(const GraphModel *model, Boundary *boundary)
{
    const LoweredOperation *operation = operation_of(model, boundary->node);
    Context *context = input_of(model)->context;
    if (operation->is_guess) {
        *boundary =
            (Boundary){boundary->graph,
                       boundary->node,
                       .reason = REASON_UNKNOWN,
                       .cause = "guess",
                       .message = "irscope does not know what Inductor makes of it, and guesses "
                                  "that it falls back to an eager kernel",
                       .bytes = boundary->bytes};
    } else if (boundary->concern == CONCERN_ROUTINE) {
        boundary->routine = boundary->node->kind == SCHEDULED_LIBRARY
                                ? "Library calls, as expected"
                                : "Calls that compute nothing";
    } else if (operation->why && boundary->reason != REASON_DEVICE) {
        boundary->message =
            context_printf(context, "it falls back to an eager kernel, since %s", operation->why);
    }
}

static void explain_pair(const GraphModel *model, Boundary *boundary)
{
    const LoweredBuffer *buffer = stored_by(model, boundary->node);
    Context *context = input_of(model)->context;
    const char *words = model_stored_words(model, boundary->node);
    const char *title = kernels_node_title(boundary->node);
    const SchedulerGroup *groups = model->prediction.kernels.groups.items;
    double one = groups[boundary->node->group].bytes, two = groups[boundary->other->group].bytes;
    /* A buffer was counted whole, though a slice or a gather reads only a part. */
    boundary->bytes = MIN(boundary->bytes, boundary->are_siblings ? MIN(one, two) : one + two);
    boundary->raw = NULL;
    boundary->fix = (Fix){0}; /* whatever can be tried is */
    boundary->detail = boundary->settings[0]
                           ? context_printf(context, "It depends on torch._inductor.config.%s.",
                                            boundary->settings[0])
                           : NULL;
    if (boundary->reason == REASON_DEPENDENCY)
        boundary->routine = "Kept apart by what must run in between";
    boundary->is_negligible =
        boundary->are_siblings &&
        (boundary->routine ||
         (!boundary->settings[0] && boundary->bytes < LEAST_REREAD * model->advisor.cost.bytes));
    if (boundary->are_siblings || !buffer)
        return;
    boundary->settings[1] = stored_rule(buffer->reason)->setting;
    if (buffer->reason == STORED_PARTIAL) {
        boundary->reason = REASON_LOOPS;
        boundary->cause = stored_rule(buffer->reason)->key;
        boundary->routine = "Reductions split in two, to fill the device";
        boundary->message = words;
    } else if (!boundary->cause) {
        boundary->reason = REASON_SEVERAL_USERS;
        boundary->cause = stored_rule(buffer->reason)->key;
        boundary->message = context_printf(context, "%s is stored, since %s", title, words);
    } else if (buffer->reason != STORED_REDUCTION) {
        boundary->detail =
            context_printf(context, "%s is stored at all since %s.%s%s", title, words,
                           boundary->detail ? " " : "", boundary->detail ? boundary->detail : "");
    }
}

/* A write that the user asked for is no copy. */
static bool only_copies(const GraphModel *model, const SchedulerGroup *group)
{
    const Prediction *prediction = &model->prediction;
    const Graph *graph = prediction->compilation.graph;
    const ScheduledKernel *kernel =
        &prediction->schedule->kernels.items[group - prediction->kernels.groups.items];
    FOR_EACH (place, &kernel->operations) {
        const LoweredOperation *operation = &prediction->lowered->operations.items[*place];
        const LoweredBuffer *buffer = stored_by(model, &prediction->kernels.nodes.items[*place]);
        if (operation->kind != OPERATION_POINTWISE || !buffer || buffer->mutates.count)
            return false;
        FOR_EACH (node, &operation->nodes) {
            /* A library call is among them if the copy was made for it. */
            if (!(graph_node(graph, *node)->op->flags & (OP_VIEW | OP_LIBRARY)) &&
                !node_is_named(graph, *node, CASTS "|clone|cat|repeat") &&
                (*node != operation->maker || buffer->reason != STORED_CALL_STRIDES))
                return false;
        }
    }
    return kernel->loads.count;
}

static void add_copies(KernelReport *report, const GraphModel *model)
{
    const InductorGraph *graph = &model->prediction.kernels;
    FOR_EACH (group, &graph->groups) {
        const SchedulerNode *node = group_leader(graph, group);
        if (!only_copies(model, group) || kernels_borders_fallback(graph, node))
            continue;
        const StoredRule *rule = stored_rule(stored_by(model, node)->reason);
        const char *words = model_stored_words(model, node);
        vec_push(&report->boundaries,
                 (Boundary){graph, node, .reason = REASON_COPY, rule->key, .bytes = group->bytes,
                            .message = starts_with(words, "it is copied")
                                           ? words
                                           : context_printf(report->context,
                                                            "nothing fuses with it, and %s", words),
                            .kind = BOUNDARY_COPY, .settings = {NULL, rule->setting}});
    }
}

static const Match *holder_of(const GraphModel *model, const char *origin)
{
    return matcher_holder(&model->advisor.matcher, model_user_node(model, origin));
}

const Match *model_pattern_of(const GraphModel *model, const SchedulerNode *node)
{
    const Match *match = node->origins.count ? holder_of(model, node->origins.items[0]) : NULL;
    return match && match->idiom->complaint ? match : NULL;
}

/* The verdicts of the pass that would have fused attention, by the user's second product. */
static void find_refused_attention(const GraphModel *model, Map *refusals)
{
    const Compilation *compilation = &model->prediction.compilation;
    FOR_EACH (remark, &compilation->remarks) {
        NodeId user =
            remark_refuses_attention(compilation, remark) ? user_node_of(model, remark->node) : 0;
        if (user)
            map_insert(refusals, &user, sizeof user)->pointer = remark;
    }
}

/* A pattern costs what it stores on the way to its result. One that is a single copy costs that. */
static void weigh_part(const GraphModel *model, const Match *match, const SchedulerNode *node,
                       Boundary *boundary)
{
    const InductorGraph *graph = &model->prediction.kernels;
    NodeId user = model_user_node(model, node->origins.items[0]);
    bool is_last = user == match->root || user == match->spoken;
    if (node_is_named(input_of(model), match->root, "cat") && work_is_generated(node->kind)) {
        boundary->reason = REASON_COPY;
        boundary->bytes = MAX(boundary->bytes, graph->groups.items[node->group].bytes);
    }
    if (node->kind == SCHEDULED_LIBRARY || boundary->reason == REASON_COPY)
        boundary->node = node;
    const ScheduledKernel *kernel = &model->prediction.schedule->kernels.items[node->group];
    for (int i = 0; !is_last && i < MIN(kernel->stores.count, SCAN_LIMIT); i++) {
        const SchedulerBuffer *buffer = &graph->buffers.items[kernel->stores.items[i]];
        boundary->bytes +=
            buffer->writer == node - graph->nodes.items ? 2 * buffer->tensor.bytes : 0;
    }
}

static void add_patterns(KernelReport *report, const GraphModel *model, bool *is_costly)
{
    const InductorGraph *graph = &model->prediction.kernels;
    const Matcher *matcher = &model->advisor.matcher;
    Boundary *found = NEW(Boundary, matcher->matches.count + 1);
    Map refusals = {0};
    find_refused_attention(model, &refusals);
    FOR_EACH (node, &graph->nodes) {
        const Match *match = node->group < 0 ? NULL : model_pattern_of(model, node);
        if (match)
            weigh_part(model, match, node, &found[match - matcher->matches.items]);
    }
    for (int i = 0; i < matcher->matches.count; i++) {
        const Match *match = &matcher->matches.items[i];
        const MapEntry *refusal = map_find(&refusals, &match->spoken, sizeof match->spoken);
        bool is_fused =
            found[i].node && found[i].node->call && strstr(found[i].node->call, "attention");
        if (!(is_costly[i] = found[i].node && found[i].bytes > 0 && !is_fused))
            continue;
        vec_push(&report->boundaries,
                 (Boundary){graph, found[i].node,
                            .reason = found[i].reason ? found[i].reason : REASON_MISSED_PATTERN,
                            match->idiom->key, .message = match->idiom->complaint,
                            .bytes = found[i].bytes, BOUNDARY_PATTERN, .match = match});
        if (refusal)
            vec_last(&report->boundaries).detail =
                context_printf(report->context, "Inductor does not recognise it: %s.",
                               words_verdict(model->prediction.compilation.graph,
                                             ((const Remark *)refusal->pointer)->verdict));
    }
    map_free(&refusals);
    free(found);
}

void model_add_boundaries(KernelReport *report, GraphModel *model)
{
    const Match *matches = model->advisor.matcher.matches.items;
    bool *is_costly = NEW(bool, model->advisor.matcher.matches.count + 1);
    int kept = report->boundaries.count;
    kernels_find_boundaries(report, &model->prediction.kernels);
    add_copies(report, model);
    add_patterns(report, model, is_costly);
    for (int i = kept; i < report->boundaries.count; i++) {
        Boundary boundary = report->boundaries.items[i];
        const Match *pattern = boundary.match ? NULL : model_pattern_of(model, boundary.node);
        if (pattern && is_costly[pattern - matches] && !boundary.are_siblings)
            continue;
        if (boundary.kind == BOUNDARY_CALL)
            explain_call(model, &boundary);
        else if (boundary.kind == BOUNDARY_PAIR)
            explain_pair(model, &boundary);
        boundary.model = model;
        report->boundaries.items[kept++] = boundary;
    }
    report->boundaries.count = kept;
    free(is_costly);
}

static void offer(const Boundary *boundary, const Fix *fix, FixList *fixes)
{
    if (!fix || (fix->before.bytes - fix->after.bytes < LEAST_SAVING * boundary->bytes &&
                 fix->after.launches >= fix->before.launches))
        return;
    FOR_EACH (known, fixes) {
        if (known->message == fix->message && known->python == fix->python)
            return;
    }
    vec_push(fixes, *fix);
}

static void add_matches(const GraphModel *model, const SchedulerNode *node, const Match **matches,
                        int *count)
{
    for (int i = 0; i < MIN(node->origins.count, SCAN_LIMIT) && *count < MATCHES_TRIED; i++) {
        const Match *match = holder_of(model, node->origins.items[i]);
        for (int k = 0; match && k < *count; k++)
            match = matches[k] == match ? NULL : match;
        if (match && !match->idiom->complaint)
            matches[(*count)++] = match;
    }
}

bool model_add_fixes(const Boundary *boundary, FixList *fixes)
{
    GraphModel *model = boundary->model;
    const InductorGraph *graph = boundary->graph;
    const IdList *members = &graph->groups.items[boundary->node->group].nodes;
    const Match *matches[MATCHES_TRIED] = {boundary->match};
    int count = boundary->match != NULL;
    if (boundary->kind == BOUNDARY_COPY) {
        for (int i = 0; i < MIN(members->count, SCAN_LIMIT); i++)
            add_matches(model, &graph->nodes.items[members->items[i]], matches, &count);
    } else if (!boundary->match && !boundary->are_siblings) {
        add_matches(model, boundary->node, matches, &count);
    }
    for (int i = 0; i < count; i++)
        offer(boundary, advisor_try_match(&model->advisor, matches[i]), fixes);
    for (int i = 0; i < COUNT_OF(boundary->settings) && !fixes->count; i++) {
        if (boundary->settings[i])
            offer(boundary, advisor_try_setting(&model->advisor, boundary->settings[i]), fixes);
    }
    return count > 0;
}
