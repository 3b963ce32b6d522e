/* The calls are followed through the finished graph, and each kernel that they reach is lowered:
 * these are the kernels that a run would compile. */
#include "codegen/stages/stages.h"

#include "analysis/graph/weights.h"
#include "analysis/stages/stages.h"
#include "codegen/cuda/listing.h"
#include "codegen/loops/print.h"
#include "codegen/loops/symbols.h"
#include "codegen/lower/lower.h"
#include "codegen/modules/backend.h"
#include "codegen/tuning/workloads.h"

typedef struct Survey Survey;

struct Survey {
    StageView *view;
    const Settings *settings;
    bool (*show)(Survey *survey, Kernel *kernel, Diagnostic *diagnostic);
    ListingKind listing;
    bool is_for_gpu;
    Estimates *estimates; /* that the first call adds to, or NULL */
    UserSources sources;
    const Backend *backend;
    BackendSession *session;
    Collector collector;
    Map shown; /* the code and routines of those in the text, and one more than their numbers */
    int kernel_count;
    const char *scheme; /* of the kernel at hand */
};

static void separate_kernels(StageView *view)
{
    if (view->text.length) {
        buffer_putc(&view->text, '\n');
        vec_push(&view->line_nodes, 0);
    }
}

static bool show_loops(Survey *survey, Kernel *kernel, Diagnostic *diagnostic)
{
    (void)diagnostic;
    StageView *view = survey->view;
    separate_kernels(view);
    kernel_print(kernel, view->graph, &survey->collector, &view->text, &view->line_nodes);
    if (*survey->scheme) {
        buffer_printf(&view->text, "  tuned: %s\n", survey->scheme);
        vec_push(&view->line_nodes, kernel->node);
    }
    return true;
}

/* After LLVM's passes a line is known to come from the group, but not from which of its nodes. */
static bool show_code(Survey *survey, Kernel *kernel, Diagnostic *diagnostic)
{
    StageView *view = survey->view;
    if (!survey->session && (!(survey->backend = backend_load(NULL, diagnostic)) ||
                             !(survey->session = survey->backend->open(NULL, diagnostic))))
        return false;
    if (kernel->made.count && device_is_cuda(kernel->made.items[0]->device))
        context_note(view->graph->context, &view->notes,
                     "these tensors are on a GPU, but the code shown is for this machine's CPU");
    separate_kernels(view);
    size_t start = view->text.length;
    kernel_expand(kernel);
    bool ok =
        survey->backend->list(survey->session, kernel, survey->listing, &view->text, diagnostic);
    for (size_t at = start; at < view->text.length; at++) {
        if (view->text.data[at] == '\n')
            vec_push(&view->line_nodes, kernel->node);
    }
    return ok;
}

static bool show_cuda(Survey *survey, Kernel *kernel, Diagnostic *diagnostic)
{
    (void)diagnostic;
    kernel_expand(kernel);
    cuda_list_kernel(kernel, &survey->collector, &survey->sources, survey->view);
    return true;
}

/* Kernels with the same code are shown once, unless the text has routines in which they differ. */
static bool is_new(Survey *survey, Kernel *kernel)
{
    Buffer key = {0};
    kernel_print_code(kernel, &key);
    buffer_puts(&key, survey->show == show_loops ? survey->scheme : "");
    FOR_EACH (nest, &kernel->nests) {
        if (nest->routine && survey->show == show_loops) {
            buffer_append(&key, nest->routine->left.sizes, sizeof nest->routine->left.sizes);
            buffer_append(&key, nest->routine->right.sizes, sizeof nest->routine->right.sizes);
        }
    }
    bool is_shown = survey->show == show_loops ? kernel->nests.count > 0 : kernel_has_code(kernel);
    if (is_shown) {
        MapEntry *entry = map_insert(&survey->shown, key.data, key.length);
        is_shown = !entry->number;
        entry->number = is_shown ? (int64_t)survey->shown.count : entry->number;
        kernel->number = (int)entry->number - 1;
    }
    buffer_free(&key);
    return is_shown;
}

static HookResult enter_node(Evaluator *evaluator, NodeId node)
{
    collector_enter(&((Survey *)evaluator->hooks.state)->collector, evaluator, node);
    return HOOK_DECLINED;
}

static bool leave_out(Estimates *estimates, const KernelOps *ops)
{
    if (estimates)
        estimates->missing_count += ops->member_count;
    return true;
}

/* PyTorch generates code only for its groups, so the lone operators of its pipelines are left out.
 */
static bool leave_node(Evaluator *evaluator, NodeId node)
{
    Survey *survey = evaluator->hooks.state;
    const Graph *graph = evaluator->graph;
    KernelOps ops;
    bool is_group = node_is_fused_group(graph, node);
    if (!collector_leave(&survey->collector, evaluator, node, &ops) || kernel_ops_is_known(&ops))
        return true;
    Estimates *estimates = node_is_frozen(graph, node) ? NULL : survey->estimates;
    if (!is_group && survey->settings->fuser != FUSER_NATIVE)
        return leave_out(estimates, &ops);
    survey->kernel_count++;
    Kernel kernel;
    Diagnostic reason = {0};
    LowerOptions options = {true, node_is_frozen(graph, node), survey->is_for_gpu,
                            survey->settings->deterministic};
    if (!kernel_lower(&ops, options, &kernel, &reason)) {
        context_note(graph->context, &survey->view->notes, "there is no kernel %s %s",
                     is_group ? "for a group in which" : "where", reason.message);
        return leave_out(estimates, &ops);
    }
    Workloads *workloads =
        node_is_frozen(graph, node) || survey->is_for_gpu ? NULL : survey->view->provider_state;
    int number = workloads ? workloads_schedule(workloads, &ops, &kernel) : -1;
    survey->scheme = number >= 0 ? workloads->items[number].scheme : "";
    bool is_shown = is_new(survey, &kernel);
    if (estimates)
        estimates_add(estimates, graph, &kernel);
    bool ok = !is_shown || survey->show(survey, &kernel, evaluator->diagnostic);
    kernel_free(&kernel);
    return ok;
}

static bool survey_calls(Survey *survey, const Program *program, Diagnostic *diagnostic)
{
    StageView *view = survey->view;
    Evaluator evaluator = {.graph = view->graph,
                           .diagnostic = diagnostic,
                           .hooks = {survey, enter_node, leave_node},
                           .tensors = &program->tensors,
                           .no_grad = survey->settings->no_grad,
                           .device = program->device};
    survey->sources = (UserSources){view->graph->context, view->graph->source};
    bool ok = true;
    for (int i = 0; ok && i < program->calls.count; i++) {
        SizeScope sizes = {0};
        const Datum *arguments = program->calls.items[i].arguments;
        if (settings_leave_sizes_open(survey->settings, 0))
            arguments = call_with_symbols(&sizes.arena, &sizes, view->graph, arguments,
                                          survey->settings->batch_only);
        collector_start(&survey->collector);
        ok = eval_graph(&evaluator, arguments);
        size_scope_free(&sizes);
        survey->estimates = NULL;
    }
    if (ok && survey->kernel_count == 0)
        context_note(
            view->graph->context, &view->notes,
            "there are no kernels, since the calls reach no fused group; `irwhy fusion` says why");
    if (survey->session)
        survey->backend->close(survey->session);
    evaluator_free(&evaluator);
    collector_free(&survey->collector);
    map_free(&survey->shown);
    user_sources_free(&survey->sources);
    return ok;
}

static bool uses_gpu(const Program *program)
{
    return program->calls.count && call_uses_cuda(program->calls.items);
}

static bool survey_for_gpu(const Program *program, const Settings *settings, StageView *view,
                           Estimates *estimates, Diagnostic *diagnostic)
{
    *estimates = (Estimates){settings_gpu(settings)};
    bool ok = survey_calls(&(Survey){view, settings, show_cuda, .is_for_gpu = true, estimates},
                           program, diagnostic);
    estimates_rank(estimates);
    return ok;
}

static bool translate(StageView *view, const char *architecture, Estimates *estimates,
                      Diagnostic *diagnostic)
{
    Buffer report = {0};
    bool ok = ptx_translate(view, architecture, &report, diagnostic);
    estimates_add_resources(estimates, architecture, &report);
    buffer_free(&report);
    return ok;
}

/* As a comment, before the text. */
static void prepend_estimates(StageView *view, const Estimates *estimates)
{
    Screen table = {0};
    Buffer text = {0};
    IdList line_nodes = {0};
    estimates_print(estimates, view->graph->context, true, &table);
    screen_newline(&table);
    for (const char *line = buffer_text(&table.text); *line; line += strcspn(line, "\n") + 1) {
        int length = (int)strcspn(line, "\n");
        bool is_joined = length && line[length - 1] == '\\'; /* to the next, for a compiler */
        buffer_printf(&text, "%s%.*s\n", length ? "// " : "", length - is_joined, line);
        vec_push(&line_nodes, 0);
    }
    FOR_EACH (node, &view->line_nodes)
        vec_push(&line_nodes, *node);
    buffer_puts(&text, buffer_text(&view->text));
    buffer_free(&table.text);
    buffer_free(&view->text);
    vec_free(&view->line_nodes);
    view->text = text;
    view->line_nodes = line_nodes;
}

/* With no architecture it stays CUDA C. */
static bool list_for_gpu(const Program *program, const Settings *settings, const char *architecture,
                         StageView *view, Diagnostic *diagnostic)
{
    Estimates estimates;
    bool ok = survey_for_gpu(program, settings, view, &estimates, diagnostic) &&
              (!architecture || translate(view, architecture, &estimates, diagnostic));
    if (ok && estimates.rows.count)
        prepend_estimates(view, &estimates);
    estimates_free(&estimates);
    return ok;
}

bool stage_cuda(const Program *program, const Settings *settings, StageView *view,
                Diagnostic *diagnostic)
{
    return list_for_gpu(program, settings, NULL, view, diagnostic);
}

bool stage_ptx(const Program *program, const Settings *settings, StageView *view,
               Diagnostic *diagnostic)
{
    return list_for_gpu(program, settings, settings_cuda_arch(settings), view, diagnostic);
}

typedef struct {
    Estimates *estimates;
    bool wants_all;
} Request;

static bool produce_estimates(const Program *program, const Settings *settings, StageView *view,
                              Diagnostic *diagnostic)
{
    const Request *request = view->provider_state;
    Estimates *estimates = request->estimates;
    Context *context = view->graph->context;
    Diagnostic reason = {0};
    if (!survey_for_gpu(program, settings, view, estimates, diagnostic))
        return false;
    Map names = {0};
    for (int i = 0; i < estimates_shown(estimates, request->wants_all); i++) {
        const LaunchEstimate *row = &estimates->rows.items[i];
        if (!row->is_routine)
            map_insert(&names, row->cost.name, strlen(row->cost.name));
    }
    ptx_keep_functions(view, &names);
    if (names.count && !translate(view, estimates->gpu->architecture, estimates, &reason))
        context_note(context, &view->notes, "registers and occupancy are left out: %s",
                     reason.message);
    if (program->calls.count > 1)
        context_note(context, &view->notes, "the estimates are for the first call");
    map_free(&names);
    return true;
}

bool stage_estimates(const Job *job, bool wants_all, Estimates *estimates, StringList *notes,
                     Diagnostic *diagnostic)
{
    static const StageProvider provider = {"estimates", .produce = produce_estimates, true};
    StageView view = {0};
    *estimates = (Estimates){0};
    bool ok = stage_view(job, provider.name,
                         (StageProviders){&provider, 1, &(Request){estimates, wants_all}}, &view,
                         diagnostic);
    FOR_EACH (note, &view.notes)
        context_note(job->input->context, notes, "%s", *note);
    stage_view_free(&view);
    return ok;
}

bool stage_codegen(const Program *program, const Settings *settings, StageView *view,
                   Diagnostic *diagnostic)
{
    return (uses_gpu(program) ? stage_cuda : stage_llvm)(program, settings, view, diagnostic);
}

bool stage_loops(const Program *program, const Settings *settings, StageView *view,
                 Diagnostic *diagnostic)
{
    return survey_calls(&(Survey){view, settings, show_loops, .is_for_gpu = uses_gpu(program)},
                        program, diagnostic);
}

bool stage_llvm(const Program *program, const Settings *settings, StageView *view,
                Diagnostic *diagnostic)
{
    return survey_calls(&(Survey){view, settings, show_code, LISTING_SOURCE}, program, diagnostic);
}

bool stage_asm(const Program *program, const Settings *settings, StageView *view,
               Diagnostic *diagnostic)
{
    return survey_calls(&(Survey){view, settings, show_code, LISTING_ASSEMBLY}, program,
                        diagnostic);
}
