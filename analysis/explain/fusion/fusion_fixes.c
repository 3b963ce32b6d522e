#include "analysis/explain/fusion/fusion_fixes.h"

#include <ctype.h>

#include "analysis/explain/fusion/fusion_edits.h"
#include "analysis/explain/fusion/respell.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"
#include "analysis/passes/out_of_place.h"
#include "analysis/report/report.h"

/* A report may make this many trials, and fewer once they add up to this many nodes. */
enum { TRIAL_LIMIT = 32, TRIAL_NODE_BUDGET = 400000, HELPER_LIMIT = 3 };

static const Job *job_of(const FusionReport *report)
{
    return &report->compilation.job;
}

static bool may_try(const FusionReport *report)
{
    return report->trials < TRIAL_LIMIT &&
           (int64_t)report->trials * job_of(report)->input->nodes.count < TRIAL_NODE_BUDGET;
}

static bool keeps_results(const FusionReport *report, const FusionReport *trial)
{
    for (NodeId node = 1; node < job_of(report)->input->nodes.count; node++) {
        uint64_t before = report->traffic.results[node], after = trial->traffic.results[node];
        if (before && after && before != after)
            return false;
    }
    return true;
}

Fix fix_from_trial(const FusionReport *report, const FusionReport *trial, const char *advice,
                   bool with_traffic)
{
    Context *context = report->compilation.graph->context;
    int total = trial->fused_count + trial->unfused.count;
    Buffer effect = {0};
    buffer_printf(&effect,
                  trial->groups.count == 1 ? "One group then holds " : "%d groups then hold ",
                  trial->groups.count);
    buffer_printf(&effect, trial->fused_count == total ? "all %d" : "%d of %d", trial->fused_count,
                  total);
    if (with_traffic)
        buffer_printf(&effect, ", and a call moves %s less",
                      words_bytes(context, report->traffic.total - trial->traffic.total));
    return (Fix){context_string(context, advice),
                 .evidence = EVIDENCE_SIMULATED,
                 context_take(context, &effect),
                 {.bytes = report->traffic.total},
                 {.bytes = trial->traffic.total}};
}

/* Whether fewer of the cause's operators are left out. */
static bool fuses_cause(const FusionReport *report, const Cause *cause, const FusionReport *trial)
{
    int count = report->compilation.graph->nodes.count, left = 0;
    bool *concerned = NEW(bool, count);
    FOR_EACH (index, &cause->entries)
        concerned[node_first_origin(report->compilation.graph,
                                    report->unfused.items[*index].node)] = true;
    FOR_EACH (entry, &trial->unfused) {
        NodeId origin = node_first_origin(trial->compilation.graph, entry->node);
        left += origin < count && concerned[origin];
    }
    free(concerned);
    return left < cause->entries.count;
}

typedef enum { SAME_RESULTS, WIDER_RESULTS, OTHER_RESULTS } Fidelity;

/* Offers the advice if the changed job fuses the cause's operator, and is better off for it than
 * for the cause's earlier fixes. */
static bool offer(FusionReport *report, Cause *cause, const Job *job, const char *advice,
                  Fidelity fidelity)
{
    double to_beat =
        cause->fixes.count ? vec_last(&cause->fixes).after.bytes : report->traffic.total;
    FusionReport trial;
    Diagnostic ignored;
    report->trials++;
    bool works = fusion_report(&trial, job, NULL, &ignored) && fuses_cause(report, cause, &trial) &&
                 (fidelity != SAME_RESULTS ||
                  (keeps_results(report, &trial) && trial.traffic.total < to_beat));
    if (works) {
        vec_push(&cause->fixes, fix_from_trial(report, &trial, advice, fidelity == SAME_RESULTS));
        vec_last(&cause->fixes).evidence =
            fidelity == OTHER_RESULTS ? EVIDENCE_INEXACT : EVIDENCE_SIMULATED;
    }
    fusion_report_free(&trial);
    return works;
}

static void try_setting(FusionReport *report, Cause *cause, const char *assignments)
{
    Job job = report->cleaned;
    Settings *settings = &job.pipeline.settings;
    Context *context = job.input->context;
    Diagnostic ignored;
    Buffer python = {0}, flags = {0};
    bool has_python = !fusion_is_native(report); /* PyTorch's switches do not reach that fuser */
    for (const char *rest = assignments; *rest; rest += strspn(rest, " ")) {
        const char *assignment = context_intern(context, rest, strcspn(rest, " "));
        const char *key = context_intern(context, rest, strcspn(rest, "="));
        rest += strlen(assignment);
        settings_assign(settings, assignment, &ignored);
        buffer_puts(&python, flags.length ? "; " : "");
        has_python &= setting_print_python(setting_find(key, &ignored), settings, &python);
        buffer_printf(&flags, "%s--set %s", flags.length ? " " : "", assignment);
    }
    /* Another executor cleans up in its own way. */
    if (settings_executor(settings) != settings_executor(&job_of(report)->pipeline.settings)) {
        job.input = job_of(report)->input;
        job.start = job_of(report)->start;
    }
    buffer_printf(&python, " (%s)", buffer_text(&flags));
    offer(report, cause, &job, buffer_text(has_python ? &python : &flags), SAME_RESULTS);
    buffer_free(&python);
    buffer_free(&flags);
}

static void widen(Datum datum, Dtype dtype)
{
    if (datum.kind == DATUM_TENSOR && datum.tensor->dtype == dtype)
        datum.tensor->dtype = DTYPE_FLOAT;
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        widen(datum.list->items[i], dtype);
}

static void try_cast(FusionReport *report, Cause *cause, Dtype dtype)
{
    Job job = report->cleaned;
    Arena arena = {0};
    Call *calls = ARENA_NEW(&arena, Call, job.call_count);
    for (int i = 0; i < job.call_count; i++) {
        Datum *arguments = ARENA_NEW(&arena, Datum, job.calls[i].count);
        for (int j = 0; j < job.calls[i].count; j++)
            widen(arguments[j] = datum_copy(&arena, job.calls[i].arguments[j]), dtype);
        calls[i] = (Call){job.calls[i].count, arguments};
    }
    job.calls = calls;
    bool floating = dtype_is_floating(dtype);
    const char *advice = context_printf(
        job.input->context, "pass the %s arguments as x.float(), %s", dtype_python_name(dtype),
        floating ? "and cast the results back" : "unless the code relies on integer arithmetic");
    offer(report, cause, &job, advice, floating ? WIDER_RESULTS : OTHER_RESULTS);
    arena_free(&arena);
}

/* The node of the input that an entry stands for, or none if a pass has made something else of it.
 */
static NodeId source_node(const FusionReport *report, const Unfused *entry)
{
    const Graph *graph = report->compilation.graph;
    NodeId origin = node_first_origin(graph, entry->node);
    return origin < job_of(report)->input->nodes.count &&
                   graph_node(graph, origin)->op == graph_node(graph, entry->node)->op
               ? origin
               : 0;
}

/* As after `g = h; h += x`, where assigning to h alone would leave g behind. */
static bool has_two_names(const Graph *graph, NodeId write)
{
    FOR_EACH_USE (use, graph, node_input(graph, write, 0)) {
        NodeId user = node_ancestor_in(graph, use_user(graph, use), node_block(graph, write));
        if (user && node_is_before(graph, write, user))
            return node_has_uses(graph, write);
    }
    return false;
}

static void print_out_of_place(UserSources *sources, const Graph *graph, NodeId id, Buffer *out)
{
    const Node *node = graph_node(graph, id);
    const char *name = value_name(graph, node_input(graph, id, 0));
    const char *sign = write_sign(node->op);
    const char *plain = operator_short_name(node->op->out_of_place);
    int length = (int)strcspn(name, ".");
    /* A trace calls whatever goes into a module `input`. */
    if ((isascii(*name) && !isalpha(*name)) || strncmp(name, "input.", 6) == 0) {
        name = "x";
        length = 1;
    }
    if (node->location && strstr(node->location, "torch/nn/"))
        buffer_printf(out, "pass inplace=False for %s", plain);
    else if (sign)
        buffer_printf(out, "write %.*s = %.*s %s ... for %s= or %s_", length, name, length, name,
                      sign, sign, plain);
    else
        buffer_printf(out, "%.*s = %.*s.%s(%s)", length, name, length, name, plain,
                      node_input_count(graph, id) > 1 ? "..." : "");
    if (has_two_names(graph, id) || fusion_source_shows_second_name(sources, graph, id))
        buffer_puts(out, ", and use the result wherever the old tensor is used later");
}

/* Whether there is an edit of the source for every operator of the cause. */
static bool is_editable(const FusionReport *report, const Cause *cause)
{
    const Graph *input = job_of(report)->input;
    bool hides_alias = false;
    FOR_EACH (index, &cause->entries) {
        const Unfused *entry = &report->unfused.items[*index];
        NodeId node = source_node(report, entry);
        const Respelling *respelling = node ? respelling_find(input, node) : NULL;
        if (entry->acceptable || !(graph_node(input, node)->op->out_of_place || respelling) ||
            (respelling && respelling->if_idle && report->traffic.nodes[entry->node].moved > 0))
            return false;
        hides_alias |= respelling && respelling->hides_alias;
    }
    return !hides_alias || !graph_writes_tensors(input);
}

/* A change to the graph, in words and in the user's source. */
typedef struct {
    Buffer text;
    Patch edits;
    bool is_partial; /* some of it has no sure edit */
} Advice;

/* An edit of a line changes every node that came from there, so it must be just those. */
static void edit_source(FusionReport *report, NodeId example, const bool *chosen, Advice *advice)
{
    const Graph *input = job_of(report)->input;
    const Node *model = graph_node(input, example);
    SourceEdit edit;
    advice->is_partial |= !fusion_edit_source(&report->sources, input, example, &edit);
    FOR_EACH_NODE_DEEP (node, input, input->root, true) {
        const Node *own = graph_node(input, node);
        advice->is_partial |=
            chosen[node] != (own->op == model->op && own->location == model->location);
    }
    if (!advice->is_partial)
        vec_push(&advice->edits, edit);
}

/* An in-place operator may need both: masked_fill_ becomes masked_fill, and that where. */
static Verdict edit(FusionReport *report, const Cause *cause, Graph *graph, Advice *advice)
{
    const Graph *input = job_of(report)->input;
    NodeId example = source_node(report, cause_example(report, cause));
    bool in_place = graph_node(input, example)->op->out_of_place;
    bool *chosen = NEW(bool, graph->nodes.count);
    FOR_EACH (index, &cause->entries)
        chosen[source_node(report, &report->unfused.items[*index])] = true;
    Verdict verdict = in_place ? rewrite_out_of_place(graph, chosen, NULL) : allow();
    if (in_place)
        print_out_of_place(&report->sources, input, example, &advice->text);
    for (NodeId node = 1; verdict_allows(verdict) && node < input->nodes.count; node++) {
        const Respelling *respelling = chosen[node] ? respelling_find(graph, node) : NULL;
        if (respelling && node == example)
            buffer_printf(&advice->text, "%s%s", in_place ? ", and " : "", respelling->advice);
        advice->is_partial |= in_place && respelling;
        if (respelling)
            respelling_apply(respelling, graph, node);
    }
    if (verdict_allows(verdict))
        edit_source(report, example, chosen, advice);
    free(chosen);
    graph_name_values(graph);
    return verdict;
}

static void add_helper(const FusionReport *report, const Cause *cause, NodeId node, IdList *helpers)
{
    const Unfused *entry = fusion_entry(report, node);
    if (!entry || &report->causes.items[entry->cause] == cause || helpers->count == HELPER_LIMIT)
        return;
    FOR_EACH (known, helpers) {
        if (*known == entry->cause)
            return;
    }
    if (is_editable(report, &report->causes.items[entry->cause]))
        vec_push(helpers, entry->cause);
}

/* The causes next to `beside`, whose edits that of `cause` may need for company. */
static void find_helpers(const FusionReport *report, const Cause *cause, const Cause *beside,
                         IdList *helpers)
{
    enum { SEARCH_LIMIT = 16 };
    const Graph *graph = report->compilation.graph;
    for (int i = 0; i < MIN(beside->entries.count, SEARCH_LIMIT); i++) {
        NodeId node = report->unfused.items[beside->entries.items[i]].node;
        FOR_EACH_INPUT (input, graph, node)
            add_helper(report, cause, value_node(graph, input), helpers);
        FOR_EACH_USE (use, graph, node_output(graph, node, 0))
            add_helper(report, cause, use_user(graph, use), helpers);
        FOR_EACH_USE (use, graph, node_written_input(graph, node))
            add_helper(report, cause, use_user(graph, use), helpers);
    }
}

static bool add_helpers(FusionReport *report, const Cause *cause, Graph *graph, Advice *advice)
{
    IdList helpers = {0};
    bool any = false, is_told = false;
    find_helpers(report, cause, cause, &helpers);
    for (int i = 0; i < helpers.count; i++) {
        const Cause *helper = &report->causes.items[helpers.items[i]];
        size_t length = advice->text.length;
        buffer_printf(&advice->text, "; and at %s, ",
                      words_node_place(graph, source_node(report, cause_example(report, helper))));
        Graph *copy = graph_clone(graph);
        if (verdict_allows(edit(report, helper, copy, advice))) {
            Graph edited = *copy;
            *copy = *graph;
            *graph = edited;
            any = true;
            is_told |= helper->tried && helper->fixes.count;
            find_helpers(report, cause, helper, &helpers);
        } else {
            buffer_truncate(&advice->text, length);
        }
        graph_free(copy);
    }
    vec_free(&helpers);
    /* A helper that was tried first has offered their edits together already. */
    return any && !(is_told && cause->fixes.count);
}

static void offer_edit(FusionReport *report, Cause *cause, const Job *job, const Advice *advice)
{
    if (!offer(report, cause, job, buffer_text(&advice->text), SAME_RESULTS) || advice->is_partial)
        return;
    Fix *fix = &vec_last(&cause->fixes);
    fix->edit_count = advice->edits.count;
    fix->edits = arena_copy(&job->input->context->arena, advice->edits.items,
                            sizeof(SourceEdit) * (size_t)fix->edit_count);
}

static void try_edit(FusionReport *report, Cause *cause)
{
    Job job = *job_of(report);
    Graph *graph = graph_clone(job.input);
    Advice advice = {0};
    job.input = graph;
    Verdict verdict = edit(report, cause, graph, &advice);
    if (verdict_allows(verdict)) {
        offer_edit(report, cause, &job, &advice);
        if (add_helpers(report, cause, graph, &advice))
            offer_edit(report, cause, &job, &advice);
    } else if (verdict.why != cause_example(report, cause)->verdict.why) {
        cause->no_fix =
            context_printf(graph->context,
                           out_of_place_is_ruled_out(verdict)
                               ? "It must stay in place: %s"
                               : "irscope could not prove the out-of-place form safe: %s",
                           words_verdict(graph, verdict));
    }
    buffer_free(&advice.text);
    vec_free(&advice.edits);
    graph_free(graph);
}

void cause_try_fixes(FusionReport *report, Cause *cause)
{
    if (cause->tried || !may_try(report))
        return;
    cause->tried = true;
    Verdict verdict = cause_example(report, cause)->verdict;
    if (verdict.reason == REASON_REQUIRES_GRAD && report->gradients.fix.message)
        vec_push(&cause->fixes, report->gradients.fix);
    else if (verdict.setting)
        try_setting(report, cause, verdict.setting);
    else if (cause->kind == CAUSE_NOTABLE && is_editable(report, cause))
        try_edit(report, cause);
    if (verdict.reason == REASON_DTYPE && !cause->fixes.count &&
        value_is_tensor(report->compilation.graph, verdict.value))
        try_cast(report, cause, value_type(report->compilation.graph, verdict.value)->tensor.dtype);
}
