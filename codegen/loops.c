/* Kernels as text, for people to read. */
#include "codegen/loops.h"

#include <inttypes.h>
#include <math.h>

void kernel_free(Kernel *kernel)
{
    FOR_EACH (nest, &kernel->nests)
        vec_free(&nest->steps);
    vec_free(&kernel->nests);
    vec_free(&kernel->buffers);
    arena_free(&kernel->arena);
}

typedef struct {
    const Kernel *kernel;
    const Graph *graph;
    Buffer *out;
    IdList *line_nodes;
    const Nest *nest;
    int *numbers; /* of the nest's steps; constants are printed in place, and have none */
} Printer;

static void end_line(Printer *printer, NodeId node)
{
    buffer_putc(printer->out, '\n');
    vec_push(printer->line_nodes, node);
}

static void print_text(Printer *printer, const char *prefix, const char *text)
{
    buffer_puts(printer->out, prefix);
    buffer_printable(printer->out, text, strlen(text));
}

static void print_buffer_name(Printer *printer, int buffer)
{
    const KernelBuffer *item = &printer->kernel->buffers.items[buffer];
    const char *name = value_name(printer->graph, item->value);
    print_text(printer, "%", name ? name : "?");
}

static void print_access(Printer *printer, const Access *access)
{
    print_buffer_name(printer, access->buffer);
    const char *separator = "[";
    for (int loop = 0; loop < printer->nest->loop_count; loop++) {
        if (access->strides[loop] == 0)
            continue;
        buffer_puts(printer->out, separator);
        if (access->strides[loop] != 1)
            buffer_printf(printer->out, "%" PRId64 " * ", access->strides[loop]);
        buffer_printf(printer->out, "i%d", loop);
        separator = " + ";
    }
    if (access->offset || *separator == '[')
        buffer_printf(printer->out, "%s%" PRId64, separator, access->offset);
    buffer_putc(printer->out, ']');
}

/* With the fewest digits, from six up, that tell it from its neighbours. */
static void print_real(Printer *printer, double real, Dtype dtype)
{
    Buffer *out = printer->out;
    size_t start = out->length;
    for (int digits = 6; digits <= 17; digits++) {
        buffer_truncate(out, start);
        buffer_printf(out, "%.*g", digits, real);
        double read = strtod(out->data + start, NULL);
        if ((dtype == DTYPE_DOUBLE ? read : (float)read) == real)
            break;
    }
}

static void print_operand(Printer *printer, const char *prefix, StepId operand)
{
    const Step *step = &printer->nest->steps.items[operand];
    buffer_puts(printer->out, prefix);
    if (step->kind != STEP_CONSTANT)
        buffer_printf(printer->out, "t%d", printer->numbers[operand]);
    else if (step->number.kind == DATUM_FLOAT)
        print_real(printer, step->number.real, step->dtype);
    else
        datum_print(step->number, printer->out);
}

static void print_operation(Printer *printer, const Step *step)
{
    const char *name = step->kind == STEP_CAST           ? dtype_name(step->dtype)
                       : step->kind == STEP_MULTIPLY_ADD ? "multiply_add"
                       : step->kind == STEP_POWER_OF_TWO ? "power_of_two"
                                                         : formula_op_spelling(step->op);
    if (step->kind != STEP_APPLY || step->op >= FORMULA_ABS) {
        buffer_puts(printer->out, name);
        for (int i = 0; i < step->operand_count; i++)
            print_operand(printer, i ? ", " : "(", step->operands[i]);
        buffer_putc(printer->out, ')');
    } else if (step->op == FORMULA_SELECT) {
        for (int i = 0; i < 3; i++)
            print_operand(printer, (const char *[]){"", " ? ", " : "}[i], step->operands[i]);
    } else if (step->operand_count == 1) {
        print_operand(printer, name, step->operands[0]);
    } else {
        print_operand(printer, "", step->operands[0]);
        buffer_printf(printer->out, " %s", name);
        print_operand(printer, " ", step->operands[1]);
    }
}

static void print_step(Printer *printer, const Step *step, int number, bool starts_node)
{
    enum { COMMENT_COLUMN = 48 };
    Buffer *out = printer->out;
    size_t start = out->length;
    buffer_repeat(out, ' ', 2 * printer->nest->loop_count + 2);
    if (step->kind == STEP_STORE) {
        print_access(printer, &step->access);
        print_operand(printer, " = ", step->operands[0]);
    } else {
        buffer_printf(out, "t%d : %s = ", number, dtype_name(step->dtype));
        if (step->kind == STEP_LOAD)
            print_access(printer, &step->access);
        else
            print_operation(printer, step);
    }
    if (starts_node && !step_has_access(step)) {
        const char *location = graph_node(printer->graph, step->node)->location;
        buffer_repeat(out, ' ', MAX(COMMENT_COLUMN - (int)(out->length - start), 1));
        print_text(printer, "# ", node_op_name(printer->graph, step->node));
        if (location)
            print_text(printer, " at ", location);
    }
    end_line(printer, step->node);
}

static void print_nest(Printer *printer, const Nest *nest)
{
    printer->nest = nest;
    printer->numbers = NEW(int, nest->steps.count);
    for (int loop = 0; loop < nest->loop_count; loop++) {
        buffer_repeat(printer->out, ' ', 2 * loop + 2);
        buffer_printf(printer->out, "%s%sfor i%d < %" PRId64 ":",
                      loop == 0 && nest->is_parallel ? "parallel " : "",
                      loop == nest->loop_count - 1 ? "vector " : "", loop, nest->extents[loop]);
        end_line(printer, printer->kernel->group);
    }
    NodeId last = 0;
    for (int i = 0, number = 0; i < nest->steps.count; i++) {
        const Step *step = &nest->steps.items[i];
        if (step->kind == STEP_CONSTANT)
            continue;
        printer->numbers[i] = number;
        print_step(printer, step, number++, step->node != last);
        last = step_has_access(step) ? last : step->node;
    }
    free(printer->numbers);
}

void kernel_print(const Kernel *kernel, const Graph *graph, Buffer *out, IdList *line_nodes)
{
    Printer printer = {kernel, graph, out, line_nodes};
    buffer_printf(out, "kernel_%d:", kernel->number);
    end_line(&printer, kernel->group);
    for (int i = 0; i < kernel->buffers.count; i++) {
        const KernelBuffer *buffer = &kernel->buffers.items[i];
        Tensor layout = *buffer->layout;
        buffer_puts(out, buffer->is_output ? "  out " : "  in  ");
        print_buffer_name(&printer, i);
        buffer_puts(out, " : ");
        datum_print(datum_tensor(&layout), out);
        end_line(&printer, buffer->is_output ? value_node(graph, buffer->value) : kernel->group);
    }
    FOR_EACH (nest, &kernel->nests)
        print_nest(&printer, nest);
}
