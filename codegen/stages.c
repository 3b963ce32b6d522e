/* The calls are followed through the finished graph, and each group that they reach is lowered for
 * the shapes that it meets: these are the kernels that a run would compile. */
#include "codegen/stages.h"

#include "analysis/eval/eval.h"
#include "codegen/backend.h"

typedef struct {
    StageView *view;
    Map seen; /* signatures */
    VEC(Kernel) kernels;
} Survey;

static void lower_group(Survey *survey, const Evaluator *evaluator, NodeId group,
                        const Datum *inputs)
{
    const Graph *graph = evaluator->graph;
    Kernel kernel;
    Diagnostic reason = {0};
    if (kernel_lower(graph, group, inputs, evaluator->tensors, &kernel, &reason)) {
        kernel.number = survey->kernels.count;
        vec_push(&survey->kernels, kernel);
    } else {
        context_note(graph->context, &survey->view->notes,
                     "there is no kernel for a group in which %s", reason.message);
    }
}

static HookResult visit(Evaluator *evaluator, NodeId node)
{
    Survey *survey = evaluator->hooks.state;
    if (!node_is_fused_group(evaluator->graph, node))
        return HOOK_DECLINED;
    int count = node_input_count(evaluator->graph, node);
    Datum *inputs = ARENA_NEW(&evaluator->arena, Datum, count);
    for (int i = 0; i < count; i++) {
        const Type *type = value_type(evaluator->graph, node_input(evaluator->graph, node, i));
        inputs[i] = eval_input(evaluator, node, i);
        if (!inputs[i].kind && type_is_number(type)) /* a kernel does not hang on its value */
            inputs[i] = type->kind == TYPE_FLOAT ? datum_float(1) : datum_int(1);
    }
    Buffer signature = {0};
    kernel_signature(node, inputs, count, &signature);
    if (!map_insert(&survey->seen, signature.data, signature.length)->number++)
        lower_group(survey, evaluator, node, inputs);
    buffer_free(&signature);
    return HOOK_DECLINED;
}

static bool find_kernels(Survey *survey, const Program *program, Diagnostic *diagnostic)
{
    StageView *view = survey->view;
    Evaluator evaluator = {.graph = view->graph,
                           .diagnostic = diagnostic,
                           .hooks = {survey, visit},
                           .tensors = &program->tensors,
                           .device = program->device};
    bool ok = true;
    FOR_EACH (call, &program->calls)
        ok = ok && eval_graph(&evaluator, call->arguments);
    evaluator_free(&evaluator);
    if (ok && survey->seen.count == 0)
        context_note(
            view->graph->context, &view->notes,
            "there are no kernels, since the calls reach no fused group; `irwhy fusion` says why");
    return ok;
}

static void survey_free(Survey *survey)
{
    FOR_EACH (kernel, &survey->kernels)
        kernel_free(kernel);
    vec_free(&survey->kernels);
    map_free(&survey->seen);
}

static void separate_kernels(StageView *view)
{
    if (view->text.length) {
        buffer_putc(&view->text, '\n');
        vec_push(&view->line_nodes, 0);
    }
}

bool stage_loops(const Program *program, const Settings *settings, StageView *view,
                 Diagnostic *diagnostic)
{
    (void)settings;
    Survey survey = {view};
    bool ok = find_kernels(&survey, program, diagnostic);
    FOR_EACH (kernel, &survey.kernels) {
        separate_kernels(view);
        kernel_print(kernel, view->graph, &view->text, &view->line_nodes);
    }
    survey_free(&survey);
    return ok;
}

/* After LLVM's passes a line is known to come from the group, but not from which of its nodes. */
static bool list_kernel(const Backend *backend, BackendSession *session, Kernel *kernel,
                        ListingKind kind, StageView *view, Diagnostic *diagnostic)
{
    if (device_is_cuda(kernel->buffers.items[0].layout->device))
        context_note(view->graph->context, &view->notes,
                     "these tensors are on a GPU, but the code shown is for this machine's CPU");
    separate_kernels(view);
    size_t start = view->text.length;
    kernel_expand(kernel);
    bool ok = backend->list(session, kernel, kind, &view->text, diagnostic);
    for (size_t at = start; at < view->text.length; at++) {
        if (view->text.data[at] == '\n')
            vec_push(&view->line_nodes, kernel->group);
    }
    return ok;
}

static bool list_kernels(const Program *program, ListingKind kind, StageView *view,
                         Diagnostic *diagnostic)
{
    Survey survey = {view};
    bool ok = find_kernels(&survey, program, diagnostic);
    if (ok && survey.kernels.count) {
        const Backend *backend = backend_load("llvm", diagnostic);
        BackendSession *session = backend ? backend->open(diagnostic) : NULL;
        ok = session != NULL;
        FOR_EACH (kernel, &survey.kernels)
            ok = ok && list_kernel(backend, session, kernel, kind, view, diagnostic);
        if (session)
            backend->close(session);
    }
    survey_free(&survey);
    return ok;
}

bool stage_llvm(const Program *program, const Settings *settings, StageView *view,
                Diagnostic *diagnostic)
{
    (void)settings;
    return list_kernels(program, LISTING_SOURCE, view, diagnostic);
}

bool stage_asm(const Program *program, const Settings *settings, StageView *view,
               Diagnostic *diagnostic)
{
    (void)settings;
    return list_kernels(program, LISTING_ASSEMBLY, view, diagnostic);
}
