#include "codegen/tuning/workloads.h"

#include "codegen/loops/print.h"
#include "codegen/runtime/costs.h"
#include "codegen/tuning/scheme.h"

static void take_record(const Workloads *workloads, Workload *workload)
{
    const Record *record = tuning_log_record(workloads->log, workload->key);
    Arena arena = {0};
    Buffer tactics = {0};
    Kernel tuned = kernel_outline(&workload->outline, &arena);
    workload->is_tuned =
        record && record->text == workload->text && scheme_apply(record->scheme, &tuned);
    workload->scheme = workload->is_tuned ? record->scheme : "";
    kernel_print_tactics(&tuned, &tactics);
    workload->tactics = context_take(workloads->context, &tactics);
    arena_free(&tuned.arena);
    arena_free(&arena);
}

static const char *describe_result(Context *context, const KernelOps *ops)
{
    const Datum *result = ops->result_count ? ops->results : NULL;
    Buffer text = {0};
    buffer_putc(&text, '(');
    for (int d = 0; result && result->kind == DATUM_TENSOR && d < result->tensor->rank; d++)
        buffer_printf(&text, "%s%lld", d ? ", " : "", (long long)result->tensor->sizes[d].value);
    buffer_putc(&text, ')');
    return context_take(context, &text);
}

static bool add_workload(Workloads *workloads, const KernelOps *ops, const Kernel *kernel)
{
    Context *context = workloads->context;
    StringList choices = {0};
    scheme_neighbours(context, "", kernel, &choices);
    bool has_choices = choices.count > 0;
    vec_free(&choices);
    if (!has_choices)
        return false;
    const char *text = context_string(context, workloads->text.data);
    vec_push(workloads,
             (Workload){workload_key(context, text), text,
                        site_operators(&(Site){ops->graph, ops->node}),
                        node_source_place(ops->graph, ops->members->node),
                        describe_result(context, ops), kernel_outline(kernel, &context->arena)});
    take_record(workloads, &vec_last(workloads));
    return true;
}

static void add_site(Workloads *workloads, int number, const KernelOps *ops)
{
    Workload *workload = &workloads->items[number];
    uintptr_t site[] = {(uintptr_t)number, (uintptr_t)ops->graph, (uintptr_t)ops->node};
    if (map_insert(&workloads->sites, site, sizeof site)->number++)
        return;
    workload->site_count++;
    for (int i = 0; i < ops->member_count; i++)
        vec_push(&workload->origins, node_first_origin(ops->graph, ops->members[i].node));
}

int workloads_add(Workloads *workloads, const KernelOps *ops, const Kernel *kernel)
{
    Buffer *text = &workloads->text;
    buffer_truncate(text, 0);
    kernel_print_workload(kernel, text);
    MapEntry *entry = map_insert(&workloads->numbers, buffer_text(text), text->length);
    if (!entry->number)
        entry->number = add_workload(workloads, ops, kernel) ? workloads->count : -1;
    if (entry->number < 0)
        return -1;
    add_site(workloads, (int)entry->number - 1, ops);
    return (int)entry->number - 1;
}

int workloads_schedule(Workloads *workloads, const KernelOps *ops, Kernel *kernel)
{
    kernel_fix_sizes(kernel); /* a record is for one set of sizes */
    int number = workloads_add(workloads, ops, kernel);
    if (number >= 0)
        scheme_apply(workloads->items[number].scheme, kernel);
    return number;
}

static int schedule(void *state, const KernelOps *ops, Kernel *kernel)
{
    return workloads_schedule(state, ops, kernel);
}

TuningHooks workloads_hooks(Workloads *workloads)
{
    return (TuningHooks){workloads, schedule};
}

bool workloads_survey(Workloads *workloads, const Session *model)
{
    Session session = *model;
    session.tuning = workloads_hooks(workloads);
    Caller caller = {&session};
    bool ran = session_open(&session);
    FOR_EACH (call, &session.job.program->calls)
        ran = ran && caller_warm(&caller, call);
    caller_free(&caller);
    session_free(&session);
    return ran;
}

int workloads_count_misses(const Workloads *workloads)
{
    int count = 0;
    FOR_EACH (workload, workloads)
        count += !workload->is_tuned;
    return count;
}

void workloads_note_misses(const Workloads *workloads, StringList *notes)
{
    int misses = workloads_count_misses(workloads);
    if (!misses)
        return;
    const TuningLog *log = workloads->log;
    const Workload *first = workloads->items;
    while (first->is_tuned)
        first++;
    context_note(workloads->context, notes,
                 "%s has no record for %d of %d kernels (%s%s), so the defaults are used; "
                 "`irwhy schedule --tuned` says why",
                 log->path, misses, workloads->count, first->operators, misses > 1 ? "; ..." : "");
    const Record *foreign = NULL;
    FOR_EACH (workload, workloads) {
        if (!foreign && !workload->is_tuned)
            foreign = tuning_log_foreign_record(log, workload->key);
    }
    if (foreign)
        context_note(workloads->context, notes, "it was tuned on %s, and this is %s",
                     foreign->machine, log->machine);
}

void workloads_free(Workloads *workloads)
{
    FOR_EACH (workload, workloads)
        vec_free(&workload->origins);
    vec_free(workloads);
    map_free(&workloads->numbers);
    map_free(&workloads->sites);
    buffer_free(&workloads->text);
}
