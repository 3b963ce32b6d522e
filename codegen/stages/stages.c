/* The calls are followed through the finished graph, and each kernel that they reach is lowered:
 * these are the kernels that a run would compile. */
#include "codegen/stages/stages.h"

#include "analysis/graph/weights.h"
#include "codegen/cuda/listing.h"
#include "codegen/cuda/ptx.h"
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
    UserSources sources;
    const Backend *backend;
    BackendSession *session;
    Collector collector;
    Map shown; /* the code and routines of those in the text */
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
    kernel->number = (int)survey->shown.count;
    bool is_shown = survey->show == show_loops ? kernel->nests.count > 0 : kernel_has_code(kernel);
    is_shown = is_shown && !map_insert(&survey->shown, key.data, key.length)->number++;
    buffer_free(&key);
    return is_shown;
}

static HookResult enter_node(Evaluator *evaluator, NodeId node)
{
    collector_enter(&((Survey *)evaluator->hooks.state)->collector, evaluator, node);
    return HOOK_DECLINED;
}

/* PyTorch generates code only for its groups, so the lone operators of its pipelines are left out.
 */
static bool leave_node(Evaluator *evaluator, NodeId node)
{
    Survey *survey = evaluator->hooks.state;
    const Graph *graph = evaluator->graph;
    KernelOps ops;
    bool is_group = node_is_fused_group(graph, node);
    if (!collector_leave(&survey->collector, evaluator, node, &ops) || kernel_ops_is_known(&ops) ||
        (!is_group && survey->settings->fuser != FUSER_NATIVE))
        return true;
    survey->kernel_count++;
    Kernel kernel;
    Diagnostic reason = {0};
    if (!kernel_lower(&ops, (LowerOptions){true, node_is_frozen(graph, node), survey->is_for_gpu},
                      &kernel, &reason)) {
        context_note(graph->context, &survey->view->notes, "there is no kernel %s %s",
                     is_group ? "for a group in which" : "where", reason.message);
        return true;
    }
    Workloads *workloads =
        node_is_frozen(graph, node) || survey->is_for_gpu ? NULL : survey->view->provider_state;
    int number = workloads ? workloads_schedule(workloads, &ops, &kernel) : -1;
    survey->scheme = number >= 0 ? workloads->items[number].scheme : "";
    bool ok = !is_new(survey, &kernel) || survey->show(survey, &kernel, evaluator->diagnostic);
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

bool stage_cuda(const Program *program, const Settings *settings, StageView *view,
                Diagnostic *diagnostic)
{
    return survey_calls(&(Survey){view, settings, show_cuda, .is_for_gpu = true}, program,
                        diagnostic);
}

bool stage_ptx(const Program *program, const Settings *settings, StageView *view,
               Diagnostic *diagnostic)
{
    return stage_cuda(program, settings, view, diagnostic) &&
           ptx_translate(view, settings_cuda_arch(settings), diagnostic);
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
