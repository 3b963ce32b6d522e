#include "codegen/loops/print.h"

#include <inttypes.h>

typedef struct {
    const Kernel *kernel;
    Buffer *out;
    const Graph *graph; /* these three are NULL where only the code is wanted */
    const Collector *names;
    IdList *line_nodes;
    bool is_workload; /* sizes are then numbers, and tactics are left out */
    const Nest *nest;
    int *numbers; /* of the nest's steps; constants and parameters are printed in place */
    int depth;
    NodeId last_named;
} Printer;

static void print_line_end(Printer *printer, NodeId node)
{
    buffer_putc(printer->out, '\n');
    if (printer->line_nodes)
        vec_push(printer->line_nodes, node);
}

static void print_text(Printer *printer, const char *prefix, const char *text)
{
    buffer_puts(printer->out, prefix);
    buffer_printable(printer->out, text, strlen(text));
}

static const Owner *printer_owner(const Printer *printer, int buffer)
{
    return printer->names
               ? collector_owner(printer->names, printer->kernel->buffers.items[buffer].storage)
               : NULL;
}

/* %x, or %x+32 for a view that starts at that element. */
static void print_buffer(Printer *printer, int buffer)
{
    const Owner *owner = printer_owner(printer, buffer);
    const char *name = owner && printer->graph ? value_name(printer->graph, owner->value) : NULL;
    int64_t offset = printer->kernel->buffers.items[buffer].byte_offset.value;
    if (name)
        print_text(printer, "%", name);
    else
        buffer_printf(printer->out, "b%d", buffer);
    if (name && offset)
        buffer_printf(printer->out, "+%" PRId64, offset / dtype_size(owner->tensor->dtype));
}

static Size shown_size(const Printer *printer, Size size)
{
    return printer->is_workload ? size_of(size.value) : size;
}

static void print_size(Printer *printer, Size size)
{
    if (shown_size(printer, size).expr)
        buffer_printf(printer->out, "s%d", kernel_parameter(printer->kernel, size));
    else
        buffer_int(printer->out, size.value);
}

static void print_number(Printer *printer, Datum number, Dtype dtype)
{
    if (number.kind == DATUM_FLOAT)
        buffer_shortest_real(printer->out, number.real, dtype != DTYPE_DOUBLE);
    else
        datum_print(number, printer->out);
}

static void print_operand(Printer *printer, const char *prefix, StepId operand)
{
    const Step *step = &printer->nest->steps.items[operand];
    bool is_inline = step->kind == STEP_CONSTANT || step->kind == STEP_PARAMETER;
    buffer_puts(printer->out, prefix);
    if (step->kind == STEP_CONSTANT)
        print_number(printer, step->number, step->dtype);
    else if (is_inline && printer->is_workload)
        buffer_puts(printer->out, "number"); /* its slot hangs on which sizes are left open */
    else
        buffer_printf(printer->out, is_inline ? "s%d" : "t%d",
                      is_inline ? step->slot : printer->numbers[operand]);
    if (is_inline && !printer->names && !printer->is_workload)
        print_text(printer, ":", dtype_name(step->dtype));
}

/* One part of a sum, with its sign. A factor of 1 is left out. */
static void print_coefficient(Printer *printer, Size size, bool is_first, bool is_factor)
{
    size = shown_size(printer, size);
    bool subtracts = !size.expr && size.value < 0;
    buffer_puts(printer->out, subtracts ? (is_first ? "-" : " - ") : is_first ? "" : " + ");
    size.value = subtracts ? -size.value : size.value;
    if (is_factor && size_same(size, size_of(1)))
        return;
    print_size(printer, size);
    buffer_puts(printer->out, is_factor ? " * " : "");
}

static void print_index(Printer *printer, const Index *index)
{
    for (int i = 0; i < index->count; i++) {
        const Term *term = &index->terms[i];
        print_coefficient(printer, term->stride, i == 0, true);
        if (term->loop == NO_LOOP)
            print_operand(printer, "", term->step);
        else
            buffer_printf(printer->out, "i%d", term->loop);
    }
    if (!index->count || !size_same(shown_size(printer, index->offset), size_of(0)))
        print_coefficient(printer, index->offset, !index->count, false);
}

static void print_access(Printer *printer, const Step *step)
{
    print_buffer(printer, step->slot);
    buffer_putc(printer->out, '[');
    print_index(printer, &step->index);
    buffer_putc(printer->out, ']');
}

static void print_call(Printer *printer, const char *prefix, const char *name, const Step *step)
{
    print_text(printer, prefix, name);
    for (int i = 0; i < step->operand_count; i++)
        print_operand(printer, i ? ", " : "(", step->operands[i]);
    buffer_putc(printer->out, ')');
}

static void print_application(Printer *printer, const Step *step)
{
    const char *name = formula_op_spelling(step->op);
    if (step->op >= FORMULA_ABS) {
        print_call(printer, step->is_approximate ? "fast_" : "", name, step);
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

static const char *const folds[] = {
    [FORMULA_ADD] = "sum", [FORMULA_MUL] = "product", [FORMULA_AND] = "all",
    [FORMULA_OR] = "any",  [FORMULA_MIN] = "least",   [FORMULA_MAX] = "largest"};

static void print_store(Printer *printer, const Step *step)
{
    print_access(printer, step);
    if (step->op)
        buffer_printf(printer->out, " = atomic %s with", folds[step->op]);
    print_operand(printer, step->op ? " " : " = ", step->operands[0]);
    if (step_is_guarded_store(step))
        print_operand(printer, ", if ", step->operands[1]);
}

static void print_value(Printer *printer, const Step *step)
{
    if (step->kind == STEP_LOAD)
        print_access(printer, step);
    else if (step->kind == STEP_INDEX)
        print_index(printer, &step->index);
    else if (step->kind == STEP_APPLY)
        print_application(printer, step);
    else if (step->kind == STEP_REDUCE || step->kind == STEP_SCAN)
        print_call(printer, step->kind == STEP_SCAN ? "running_" : "", folds[step->op], step);
    else
        print_call(printer, "",
                   step->kind == STEP_CAST           ? dtype_name(step->dtype)
                   : step->kind == STEP_MULTIPLY_ADD ? "multiply_add"
                                                     : "power_of_two",
                   step);
}

/* Names the operator of a line that started at `start`, unless the last line has. */
static void print_origin(Printer *printer, NodeId node, size_t start)
{
    enum { COMMENT_COLUMN = 48 };
    if (!printer->graph || node == printer->last_named)
        return;
    const char *location = graph_node(printer->graph, node)->location;
    buffer_repeat(printer->out, ' ', MAX(COMMENT_COLUMN - (int)(printer->out->length - start), 1));
    print_text(printer, "# ", node_op_name(printer->graph, node));
    if (location)
        print_text(printer, " at ", location);
    printer->last_named = node;
}

static void print_step(Printer *printer, const Step *step, int number)
{
    Buffer *out = printer->out;
    size_t start = out->length;
    buffer_repeat(out, ' ', 2 * printer->depth);
    if (step->kind == STEP_STORE) {
        print_store(printer, step);
    } else if (step->kind == STEP_FETCH) {
        buffer_puts(out, "fetch ");
        print_access(printer, step);
    } else if (step->kind == STEP_WHILE) {
        print_operand(printer, "while ", step->operands[0]);
    } else if (step->kind == STEP_REQUIRE) {
        print_operand(printer, "require ", step->operands[0]);
        buffer_printf(out, ", else fault %d", step->slot);
    } else {
        buffer_printf(out, "t%d : %s = ", number, dtype_name(step->dtype));
        print_value(printer, step);
    }
    if (!step_has_access(step))
        print_origin(printer, step->node, start);
    print_line_end(printer, step->node);
}

static void print_loop(Printer *printer, int index)
{
    const Nest *nest = printer->nest;
    const Loop *loop = &nest->loops.items[index];
    Tactics tactics = printer->is_workload ? (Tactics){0} : nest->tactics;
    buffer_repeat(printer->out, ' ', 2 * printer->depth++);
    if (index == 0 && (nest->is_epilogue || (tactics.is_parallel && printer->names)))
        buffer_puts(printer->out, nest->is_epilogue ? "in each tile, " : "parallel ");
    if (index == 0 && tactics.is_split)
        buffer_puts(printer->out, "split ");
    if (index == 0 && tactics.has_long_indices)
        buffer_puts(printer->out, "64-bit ");
    if (tactics.is_tiled && index >= nest->loops.count - 2)
        buffer_puts(printer->out, "tiled ");
    if (loop->is_banded)
        buffer_puts(printer->out, "banded ");
    if (loop->is_serial && loop->sweep)
        buffer_puts(printer->out, loop->is_lockstep ? "lockstep " : "serial ");
    if (loop->is_vector)
        buffer_printf(printer->out, tactics.width > 1 ? "%d-vector " : "vector ", tactics.width);
    buffer_printf(printer->out, "for i%d < ", index);
    print_size(printer, loop->extent);
    buffer_putc(printer->out, ':');
    print_line_end(printer, printer->kernel->node);
}

static void print_nest(Printer *printer, const Nest *nest)
{
    printer->nest = nest;
    printer->numbers = NEW(int, nest->steps.count);
    printer->depth = 1;
    int outer_count = nest_first_loop(nest, 1), opened = 0, sweep = 0;
    for (int i = 0, number = 0; i < nest->steps.count; i++) {
        const Step *step = &nest->steps.items[i];
        while (opened < outer_count &&
               !(nest->loops.items[opened].is_vector && step_precedes_lanes(step)))
            print_loop(printer, opened++);
        if (step->sweep != sweep) {
            printer->depth = 1 + outer_count;
            sweep = step->sweep;
            for (int loop = nest_first_loop(nest, sweep);
                 sweep && loop < nest_first_loop(nest, sweep + 1); loop++)
                print_loop(printer, loop);
        }
        if (step->kind == STEP_CONSTANT || step->kind == STEP_PARAMETER)
            continue;
        print_step(printer, step, printer->numbers[i] = number);
        number += !step_has_effect(step);
    }
    free(printer->numbers);
}

static void print_list(Printer *printer, const char *name, const int64_t *numbers, int count)
{
    for (int i = 0; i < count; i++)
        buffer_printf(printer->out, "%s%" PRId64, i ? "," : name, numbers[i]);
}

/* What else decides the work of a routine, beside its operands. */
static void print_routine_details(Printer *printer, const Routine *routine)
{
    Buffer *out = printer->out;
    if (routine->kind == ROUTINE_CONVOLUTION || routine->kind == ROUTINE_WEIGHT_GRADIENT) {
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
    static const char *const names[] = {
        " = product(",         " = convolution(",     " = attention(", " = attention_gradient(",
        " = weight_gradient(", " = grouped_product(", " = ascending(", " = descending("};
    const Routine *routine = nest->routine;
    size_t start = printer->out->length;
    print_routine_operand(printer, "  ", &routine->result);
    for (int role = OPERAND_RESULT + 1; role < OPERAND_COUNT; role++) {
        if (routine_writes(routine, role))
            print_routine_operand(printer, ", ", routine_operand(routine, role));
    }
    print_routine_operand(printer, names[routine->kind], &routine->left);
    print_routine_operand(printer, routine->is_packed ? ", packed " : ", ", &routine->right);
    print_routine_operand(printer, routine_has_nibbles(routine) ? " nibbles, scales " : ", scales ",
                          &routine->scales);
    print_routine_operand(printer, ", zeros ", &routine->zeros);
    print_routine_operand(printer, " then ", &routine->later_keys);
    print_routine_operand(printer, ", ", &routine->values);
    print_routine_operand(printer, " then ", &routine->later_values);
    print_routine_operand(printer, routine_attends(routine) ? ", mask " : ", bias ",
                          &routine->bias);
    if (routine->kind == ROUTINE_ATTENTION_GRADIENT) {
        print_routine_operand(printer, ", result ", &routine->attended);
        print_routine_operand(printer, ", log sums ", &routine->log_sums);
        print_routine_operand(printer, ", gradient ", &routine->of_result);
    }
    static const char *const endings[] = {")", ") then relu", ") then gelu"};
    buffer_puts(printer->out, endings[routine->activation]);
    buffer_puts(printer->out, routine->allows_tf32 ? " in tf32" : "");
    if (printer->is_workload)
        print_routine_details(printer, routine);
    else
        print_text(printer, " by ",
                   printer->kernel->is_for_gpu || routine_sorts(routine)
                       ? "library"
                       : method_name(routine->tactics.method));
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
