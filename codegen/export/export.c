#include "codegen/export/export.h"

#include "analysis/compile/baked_sizes.h"
#include "codegen/export/absent_gpu.h"
#include "codegen/export/gaps.h"
#include "ir/text/size_text.h"

static size_t first_byte(const Tensor *tensor)
{
    return (size_t)tensor->offset.value * (size_t)dtype_size(tensor->dtype);
}

/* A library keeps each state by itself, so one would not see what is written to another. */
static bool check_states_apart(const Session *session, const Call *call)
{
    const Graph *graph = session->job.input;
    for (int i = 0; i < call->count; i++) {
        for (int j = 0; session_has_state(session, i) && j < i; j++) {
            const Tensor *a = call->arguments[i].tensor, *b = call->arguments[j].tensor;
            if (session_has_state(session, j) && a->storage == b->storage &&
                MAX(first_byte(a), first_byte(b)) < MIN(tensor_span(a), tensor_span(b)))
                return diagnose(session->diagnostic,
                                "the weights '%s' and '%s' overlap in memory that the graph writes "
                                "to, which a library cannot keep. irrun can run it",
                                value_name(graph, block_parameter(graph, graph->root, j)),
                                value_name(graph, block_parameter(graph, graph->root, i)));
        }
    }
    return true;
}

static void find_written_ports(Export *export)
{
    size_t tensor = 0;
    FOR_EACH (port, &export->domain.interface.ports) {
        if (port->kind != PORT_TENSOR && port->kind != PORT_STATE)
            continue;
        FOR_EACH (offered, &export->session->model.plans) {
            FOR_EACH (slot, &offered->plan->slots)
                port->is_written |=
                    slot->kind == SLOT_INPUT && slot->start == tensor && slot->is_written;
        }
        tensor++;
    }
}

/* Nothing holds a call that was assumed to the graph's conditions, but a library must keep them. */
static bool check_assumed_call(Program *program, Diagnostic *diagnostic)
{
    if (!program->calls_assumed)
        return true;
    program->calls_assumed = false;
    program_check_fit(program);
    return !program->misfit ||
           diagnose(diagnostic, "%s. That call was assumed: give one with --call", program->misfit);
}

static bool keep_states(Export *export, const Call *call)
{
    int input = 0;
    FOR_EACH (port, &export->domain.interface.ports) {
        if (port->kind != PORT_STATE)
            continue;
        while (!session_has_state(export->session, input))
            input++;
        const Tensor *dense = snapshot_take(&export->states, call->arguments[input++].tensor);
        if (!dense)
            return diagnose(export->session->diagnostic, "there is not enough memory for %s",
                            port->name);
        port->initial = dense->storage->bytes;
    }
    return true;
}

/* In the domain's symbols, as the plan for the largest sizes has it. */
static Size find_output_size(const LaunchPlan *plan, const Size *table, const int64_t *number)
{
    FOR_EACH (patch, &plan->patches) {
        if (patch->field.number == number)
            return table[patch->place];
    }
    return size_of(*number);
}

/* Whether every plan gives that size at the call that it was last fitted to. */
static bool is_true_of_plans(const Export *export, const LaunchPlan *model, int output, int dim)
{
    bool is_true = true;
    SizeArray numbers = {0}, table = {0};
    FOR_EACH (offered, &export->session->model.plans) {
        const DLTensor *own = &offered->plan->outputs.items[output].tensor;
        numbers.count = 0;
        FOR_EACH (number, &offered->plan->fitted)
            vec_push(&numbers, size_of(*number));
        gaps_replay(&model->sizing, &numbers, model->sizing.table.count, &table);
        is_true &=
            dim < own->ndim &&
            own->shape[dim] == find_output_size(model, table.items,
                                                &model->outputs.items[output].tensor.shape[dim])
                                   .value;
    }
    vec_free(&numbers);
    vec_free(&table);
    return is_true;
}

/* A size is in the symbols if one plan's formula is true of all, and else a question mark. */
static void print_output_size(Export *export, int output, int dim, Buffer *out)
{
    const IrscopeModel *model = &export->session->model;
    const LaunchPlan *plan = NULL;
    for (int i = 0; !plan && i < model->plans.count; i++) {
        plan = model->plans.items[i].plan;
        plan = is_true_of_plans(export, plan, output, dim) ? plan : NULL;
    }
    if (!plan) {
        buffer_putc(out, '?');
        return;
    }
    SizeArray numbers = {0}, table = {0};
    domain_numbers(&export->domain, &export->domain.sizes, &numbers);
    gaps_replay(&plan->sizing, &numbers, plan->sizing.table.count, &table);
    size_print(find_output_size(plan, table.items, &plan->outputs.items[output].tensor.shape[dim]),
               out);
    vec_free(&numbers);
    vec_free(&table);
}

static bool describe_outputs(Export *export)
{
    Session *session = export->session;
    const LaunchPlan *first = session->model.plans.items->plan;
    FOR_EACH (offered, &session->model.plans) {
        if (offered->plan->outputs.count != first->outputs.count)
            return diagnose(session->diagnostic, "the number of outputs hangs on the sizes");
        for (int i = 0; i < first->outputs.count; i++) {
            if (offered->plan->outputs.items[i].tensor.ndim > IRSCOPE_MOST_DIMENSIONS)
                return diagnose(session->diagnostic, "output %d has more than %d dimensions", i,
                                IRSCOPE_MOST_DIMENSIONS);
        }
    }
    for (int i = 0; i < first->outputs.count; i++) {
        const DLTensor *tensor = &first->outputs.items[i].tensor;
        bool has_one_rank = true;
        FOR_EACH (offered, &session->model.plans)
            has_one_rank &= offered->plan->outputs.items[i].tensor.ndim == tensor->ndim;
        Buffer text = {0};
        buffer_printf(&text, "%s[%s", array_dtype_name(array_dtype(tensor->dtype)),
                      has_one_rank ? "" : "...");
        for (int d = 0; has_one_rank && d < tensor->ndim; d++) {
            buffer_puts(&text, d ? ", " : "");
            print_output_size(export, i, d, &text);
        }
        buffer_putc(&text, ']');
        vec_push(&export->outputs, context_take(session->job.input->context, &text));
    }
    export->domain.interface.output_count = first->outputs.count;
    return true;
}

static const char *describe_served(const Export *export)
{
    const Coverage *coverage = &export->coverage;
    Buffer text = {0};
    bool shows_usual = coverage->usual_up_to > coverage->sure_up_to;
    if (export->architecture)
        domain_describe_calls(&export->domain, &text);
    if (shows_usual)
        domain_describe(&export->domain, true, coverage->usual_up_to, &text);
    if (coverage->sure_up_to) {
        buffer_puts(&text, shows_usual ? "; also " : "");
        domain_describe(&export->domain, false, coverage->sure_up_to, &text);
    }
    if (!text.length)
        buffer_puts(&text, "the sizes that it was built with");
    if (coverage->doubt && !export->architecture)
        buffer_printf(&text, "; and only some other sizes, since %s", coverage->doubt);
    return context_take(export->session->job.input->context, &text);
}

static bool write_code(Export *export)
{
    Session *session = export->session;
    Machine *machine = &session->model.machine;
    Interface *interface = &export->domain.interface;
    StringList functions = {0};
    Map kernels = {0};
    FOR_EACH (offered, &session->model.plans) {
        FOR_EACH (launch, &offered->plan->launches) {
            for (int i = 0; i < launch->nest_count; i++) {
                Buffer name = {0};
                if (launch->nests[i].routine)
                    continue;
                map_insert(&kernels, &launch->kernel, sizeof launch->kernel);
                kernel_name_nest(&(Kernel){.number = launch->kernel}, i, &name);
                vec_push(&functions, context_take(session->job.input->context, &name));
            }
        }
    }
    interface->kernel_count = (int)kernels.count;
    interface->served = describe_served(export);
    export->plan_count = session->model.plans.count;
    image_pass(&export->image, &export->cpu_level, sizeof export->cpu_level);
    image_pass_interface(&export->image, interface);
    image_pass(&export->image, &export->plan_count, sizeof export->plan_count);
    FOR_EACH (offered, &session->model.plans)
        image_pass_plan(&export->image, offered->plan);
    bool ok = export->architecture
                  ? export_write_gpu_code(export)
                  : machine_open_backend(machine, session->diagnostic) &&
                        machine->backend->write_object(machine->session, "irscope_standalone_code",
                                                       &export->image.bytes, &functions,
                                                       &export->object, session->diagnostic);
    vec_free(&functions);
    map_free(&kernels);
    return ok;
}

bool export_make(Export *export, Program *program)
{
    Session *session = export->session;
    const Call *call = program->calls.items;
    session->only_prepares = true;
    if (backend_is_gpu(session->backend)) {
        export->architecture = settings_cuda_arch(&session->job.pipeline.settings);
        session->absent_cuda = &absent_cuda;
    }
    if ((export->architecture && !cuda_module_load(session->modules, session->diagnostic)) ||
        !check_assumed_call(program, session->diagnostic) || !session_open(session) ||
        !check_states_apart(session, call) || !domain_open(&export->domain, session) ||
        !keep_states(export, call))
        return false;
    if (export->architecture && session->model.machine.library)
        session->model.machine.library = &absent_library;
    session_set_constants(session, call->arguments);
    if (!cover_domain(session, &export->domain, &export->coverage)) {
        Diagnostic cause = *session->diagnostic;
        return diagnose_at(session->diagnostic, cause.position,
                           "the call cannot be planned ahead of time: %s", cause.message);
    }
    domain_settle(&export->domain);
    find_written_ports(export);
    return describe_outputs(export) && write_code(export);
}

void export_free(Export *export)
{
    domain_free(&export->domain);
    vec_free(&export->outputs);
    image_free(&export->image);
    image_free(&export->programs);
    buffer_free(&export->object);
    snapshots_free(&export->states);
}
