/* A kernel as text: its storages, its routines and its nests. */
#include <inttypes.h>

#include "codegen/loops/printer.h"

static void print_list(Printer *printer, const char *name, const int64_t *numbers, int count)
{
    for (int i = 0; i < count; i++)
        buffer_printf(printer->out, "%s%" PRId64, i ? "," : name, numbers[i]);
}

/* What else decides the work of a routine, beside its operands. */
static void print_routine_details(Printer *printer, const Routine *routine)
{
    Buffer *out = printer->out;
    if (routine->kind == ROUTINE_CONVOLUTION) {
        int rank = routine->right.rank - 2;
        print_list(printer, "\n    stride ", routine->stride, rank);
        print_list(printer, " dilation ", routine->dilation, rank);
        print_list(printer, " padding ", routine->padding_before, rank);
        print_list(printer, " and ", routine->padding_after, rank);
        print_list(printer, " groups ", &routine->groups, 1);
    }
    buffer_puts(out, routine->is_transposed ? " transposed" : "");
    buffer_puts(out, routine->is_causal ? " causal" : "");
    buffer_puts(out, routine->is_plain ? " plain" : "");
    buffer_puts(out, routine_allows(routine, METHOD_WINOGRAD) ? " allows winograd" : "");
}

static void print_routine_operand(Printer *printer, const char *prefix,
                                  const RoutineOperand *operand)
{
    if (!operand->dtype)
        return;
    buffer_puts(printer->out, prefix);
    print_buffer(printer, operand->buffer);
    for (int d = 0; d < operand->rank; d++)
        buffer_printf(printer->out, "%c%" PRId64, d ? 'x' : ' ', operand->sizes[d]);
    if (printer->is_workload)
        print_list(printer, " by ", operand->strides, operand->rank);
}

static void print_routine(Printer *printer, const Nest *nest)
{
    static const char *const names[] = {" = product(", " = convolution(", " = attention("};
    const Routine *routine = nest->routine;
    size_t start = printer->out->length;
    print_routine_operand(printer, "  ", &routine->result);
    print_routine_operand(printer, names[routine->kind], &routine->left);
    print_routine_operand(printer, routine->is_packed ? ", packed " : ", ", &routine->right);
    print_routine_operand(printer, ", ", &routine->values);
    print_routine_operand(printer, routine->kind == ROUTINE_ATTENTION ? ", mask " : ", bias ",
                          &routine->bias);
    buffer_putc(printer->out, ')');
    if (printer->is_workload)
        print_routine_details(printer, routine);
    else
        print_text(printer, " by ",
                   printer->kernel->is_for_gpu ? "library" : method_name(routine->tactics.method));
    print_origin(printer, nest->node, start);
    print_line_end(printer, nest->node);
}

static bool is_listed_earlier(const Kernel *kernel, int buffer)
{
    for (int i = 0; i < buffer; i++) {
        if (kernel->buffers.items[i].storage == kernel->buffers.items[buffer].storage)
            return true;
    }
    return false;
}

static void print_storages(Printer *printer, bool are_written)
{
    const Kernel *kernel = printer->kernel;
    for (int i = 0; i < kernel->buffers.count; i++) {
        const Owner *owner = printer_owner(printer, i);
        if (!owner || kernel->buffers.items[i].is_written != are_written ||
            is_listed_earlier(kernel, i))
            continue;
        const char *name = value_name(printer->graph, owner->value);
        print_text(printer, are_written ? "  out %" : "  in  %", name ? name : "?");
        buffer_puts(printer->out, " : ");
        datum_print(datum_tensor((Tensor *)owner->tensor), printer->out);
        print_line_end(printer,
                       are_written ? value_node(printer->graph, owner->value) : kernel->node);
    }
}

void kernel_print(const Kernel *kernel, const Graph *graph, const Collector *names, Buffer *out,
                  IdList *line_nodes)
{
    Printer printer = {kernel, out, graph, names, line_nodes};
    buffer_printf(out, "kernel_%d:", kernel->number);
    print_line_end(&printer, kernel->node);
    print_storages(&printer, true);
    print_storages(&printer, false);
    for (int i = 0; i < kernel->parameters.count; i++) {
        buffer_printf(out, "%ss%d = ", i ? ", " : "  this call has ", i);
        print_number(&printer, kernel->parameters.items[i].value, DTYPE_DOUBLE);
    }
    if (kernel->parameters.count)
        print_line_end(&printer, kernel->node);
    FOR_EACH (nest, &kernel->nests)
        (nest->routine ? print_routine : print_nest)(&printer, nest);
}

void kernel_print_code(const Kernel *kernel, Buffer *out)
{
    Printer printer = {kernel, out};
    if (kernel->is_for_gpu) /* whose functions take even those that they do not use */
        buffer_printf(out, "%d buffers\n", kernel->buffers.count);
    FOR_EACH (nest, &kernel->nests) {
        if (nest->routine)
            buffer_puts(out, "  routine\n");
        else
            print_nest(&printer, nest);
    }
}

void kernel_print_workload(const Kernel *kernel, Buffer *out)
{
    Printer printer = {kernel, out, .is_workload = true};
    FOR_EACH (nest, &kernel->nests)
        (nest->routine ? print_routine : print_nest)(&printer, nest);
}

bool kernel_has_code(const Kernel *kernel)
{
    FOR_EACH (nest, &kernel->nests) {
        if (!nest->routine)
            return true;
    }
    return false;
}
