/* A schedule as text, with the post-grad node that each line comes from. */
#include "analysis/inductor/schedule/internal.h"

typedef struct {
    const KernelSchedule *schedule;
    const Scheduler *scheduler;
    Buffer *out;
    IdList *line_nodes;
} SchedulePrinter;

const char *scheduled_kind_key(ScheduledKind kind)
{
    static const char *const keys[] = {
        [SCHEDULED_POINTWISE] = "pointwise", [SCHEDULED_REDUCTION] = "reduction",
        [SCHEDULED_LIBRARY] = "library",     [SCHEDULED_FALLBACK] = "fallback",
        [SCHEDULED_EXTERN] = "extern",       [SCHEDULED_NOTHING] = "nothing"};
    return keys[kind];
}

void sizes_print(SizeList sizes, Buffer *out)
{
    for (int i = 0; i < sizes.count; i++) {
        buffer_puts(out, i ? ", " : "");
        index_print(sizes.items[i], out);
    }
}

void body_print_loops(const LoopBody *body, Buffer *out)
{
    buffer_puts(out, "([");
    sizes_print(body_iteration_sizes(body), out);
    buffer_puts(out, "], [");
    sizes_print(body_reduction_sizes(body), out);
    buffer_puts(out, "])");
}

void operations_print_name(const int32_t *operations, int count, Buffer *out)
{
    for (int i = 0; i < count; i++)
        buffer_printf(out, "%sop%d", i ? "_" : "", operations[i]);
}

/* `operation` may be -1. */
static void end_line(const SchedulePrinter *printer, int operation)
{
    const LoweredGraph *lowered = printer->schedule->lowered;
    buffer_putc(printer->out, '\n');
    vec_push(printer->line_nodes, operation < 0 ? 0 : lowered->operations.items[operation].maker);
}

static void print_text(const SchedulePrinter *printer, const char *text)
{
    buffer_printable(printer->out, text ? text : "", text ? strlen(text) : 0);
}

static void print_buffer(const SchedulePrinter *printer, int buffer)
{
    print_text(printer, lowered_buffer(printer->scheduler, buffer)->name);
}

static void print_access(const SchedulePrinter *printer, const char *verb, Dep dep, int operation)
{
    buffer_printf(printer->out, "    %s ", verb);
    print_buffer(printer, dep->buffer);
    if (dep->kind == DEPENDENCY_MEMORY) {
        buffer_puts(printer->out, " at ");
        dependency_print_access(dep, printer->out);
    }
    end_line(printer, operation);
}

static void print_operation(const SchedulePrinter *printer, const Group *kernel,
                            const Group *single)
{
    const LoweredOperation *operation = single_operation(printer->scheduler, single);
    buffer_printf(printer->out, "  op%d ", single->operation);
    print_text(printer, operation->maker_name);
    buffer_puts(printer->out, single->has_loops || operation->callee ? ": " : "");
    if (single->is_reduction)
        buffer_printf(printer->out, "%s ", reduction_type_name(operation->reduction));
    if (single->has_loops)
        body_print_loops(&single->now.body, printer->out);
    else
        print_text(printer, operation->callee);
    buffer_puts(printer->out, operation->is_guess ? " (a guess)" : "");
    end_line(printer, single->operation);
    FOR_EACH (read, &single->now.reads) {
        const char *verb = (*read)->kind == DEPENDENCY_WEAK ? "waits for" : "reads";
        print_access(printer, verb, *read, single->operation);
    }
    FOR_EACH (write, &single->now.writes) {
        bool stays = single->has_loops &&
                     buffer_stays_within(printer->scheduler, (*write)->buffer, kernel->members);
        print_access(printer, stays ? "hands on" : "writes", *write, single->operation);
    }
}

static void print_kernel(const SchedulePrinter *printer, int place)
{
    static const char *const forms[] = {[FORM_PLAIN] = "",
                                        [FORM_FOREACH] = ", foreach",
                                        [FORM_MIX_ORDER] = ", along rows and columns",
                                        [FORM_NESTED] = ", nested",
                                        [FORM_LANES] = ", with lanes",
                                        [FORM_OUTER_LOOP] = ", sharing outer loops"};
    const ScheduledKernel *kernel = &printer->schedule->kernels.items[place];
    const Group *group = printer->scheduler->line.items[place];
    operations_print_name(kernel->operations.items, kernel->operations.count, printer->out);
    if (kernel->kind == SCHEDULED_NOTHING) {
        buffer_puts(printer->out, ": no launch");
    } else {
        buffer_printf(printer->out, ": %s%s; reads ", scheduled_kind_key(kernel->kind),
                      forms[kernel->form]);
        buffer_byte_count(printer->out, kernel->bytes_read);
        buffer_puts(printer->out, ", writes ");
        buffer_byte_count(printer->out, kernel->bytes_written);
    }
    end_line(printer, group->operation);
    FOR_EACH (member, &group->members)
        print_operation(printer, group, *member);
}

static void print_refusal(const SchedulePrinter *printer, const ScheduleRefusal *refusal)
{
    const IdList *first = &printer->schedule->kernels.items[refusal->first].operations;
    const IdList *second = &printer->schedule->kernels.items[refusal->second].operations;
    const RefusalRule *rule = refusal_rule(refusal->kind);
    buffer_puts(printer->out, "  ");
    operations_print_name(first->items, first->count, printer->out);
    buffer_puts(printer->out, " and ");
    operations_print_name(second->items, second->count, printer->out);
    buffer_puts(printer->out, ", over ");
    print_buffer(printer, refusal->buffer);
    buffer_printf(printer->out, ": %s  [%s]", rule->message, rule->key);
    end_line(printer, second->items[0]);
}

static void print_round(const SchedulePrinter *printer, const ScheduleRound *round)
{
    FOR_EACH (fusion, &round->fusions) {
        buffer_printf(printer->out, "# op%d takes op%d: they share ", fusion->first,
                      fusion->second);
        buffer_byte_count(printer->out, fusion->shared_bytes);
        buffer_puts(printer->out, fusion->changed_loops ? ", once their loops are changed" : "");
        end_line(printer, fusion->second);
    }
    for (int i = 0; i < round->group_starts.count; i++) {
        int start = round->group_starts.items[i];
        int end = i + 1 < round->group_starts.count ? round->group_starts.items[i + 1]
                                                    : round->operations.count;
        const int32_t *operations = round->operations.items;
        operations_print_name(operations + start, end - start, printer->out);
        for (int j = start; j < end; j++) {
            buffer_puts(printer->out, j == start ? ": " : ", ");
            print_text(printer,
                       printer->schedule->lowered->operations.items[operations[j]].maker_name);
        }
        end_line(printer, operations[start]);
    }
}

void kernel_schedule_print(const KernelSchedule *schedule, int round, Buffer *out,
                           IdList *line_nodes)
{
    SchedulePrinter printer = {schedule, schedule->scheduler, out, line_nodes};
    if (round >= 0) {
        print_round(&printer, &schedule->rounds.items[round]);
        return;
    }
    for (int place = 0; place < schedule->kernels.count; place++)
        print_kernel(&printer, place);
    if (schedule->refusals.count) {
        end_line(&printer, -1);
        buffer_puts(out, "left apart:");
        end_line(&printer, -1);
    }
    FOR_EACH (refusal, &schedule->refusals)
        print_refusal(&printer, refusal);
}
