/* The `loops` stage: each buffer with the reason why it is stored, and the code that fills it. */
#include "analysis/inductor/lower/lowered.h"

typedef struct {
    const LoweredGraph *lowered;
    Buffer *out;
    IdList *line_nodes;
    NodeId node;
} LoopPrinter;

static void end_line(LoopPrinter *printer)
{
    buffer_putc(printer->out, '\n');
    vec_push(printer->line_nodes, printer->node);
}

static const LoweredBuffer *buffer_at(const LoopPrinter *printer, int buffer)
{
    return &printer->lowered->buffers.items[buffer];
}

static void print_sizes(const Size *sizes, int count, Buffer *out)
{
    buffer_putc(out, '[');
    for (int d = 0; d < count; d++) {
        buffer_puts(out, d ? ", " : "");
        index_print(sizes[d], out);
    }
    buffer_putc(out, ']');
}

static void print_buffers(LoopPrinter *printer, const char *before, const IdList *buffers)
{
    for (int i = 0; i < buffers->count; i++) {
        int buffer = buffers->items[i];
        buffer_printf(printer->out, "%s%s", i ? ", " : before,
                      buffer < 0 ? "_" : buffer_at(printer, buffer)->name);
    }
}

static void declare(LoopPrinter *printer, const LoweredBuffer *buffer)
{
    Buffer *out = printer->out;
    const Tensor *layout = buffer->layout;
    buffer_printf(out, "%s: ", buffer->name);
    if (layout) {
        buffer_puts(out, dtype_python_name(layout->dtype));
        print_sizes(layout->sizes, layout->rank, out);
        print_sizes(layout->strides, layout->rank, out);
        buffer_printf(out, " %s", layout->device ? layout->device : DEVICE_CPU);
    } else {
        buffer_puts(out, buffer->layout_kind == LAYOUT_TUPLE ? "tuple" : "effect");
    }
    print_buffers(printer, buffer->layout_kind == LAYOUT_PART ? " inside " : " aliases ",
                  &buffer->aliases);
    print_buffers(printer, " overwrites ", &buffer->mutates);
    if (buffer->kind == BUFFER_COMPUTED) {
        const StoredRule *rule = stored_rule(buffer->reason);
        buffer_printf(out, "  # stored: %s", rule->words);
        if (buffer->measure)
            buffer_printf(out, " (%d)", buffer->measure);
        buffer_printf(out, " [%s]", rule->key);
    }
    end_line(printer);
}

static void print_access(LoopPrinter *printer, int buffer, Size index)
{
    buffer_printf(printer->out, "%s[", buffer_at(printer, buffer)->name);
    index_print(index, printer->out);
    buffer_putc(printer->out, ']');
}

static void print_operand(const Calc *operand, Buffer *out)
{
    if (operand->kind == CALC_CONSTANT && isfinite(operand->number))
        buffer_shortest_real(out, operand->number, true);
    else if (operand->kind == CALC_CONSTANT)
        real_print(operand->number, out);
    else if (operand->kind == CALC_INDIRECT)
        index_print(operand->variable, out);
    else
        buffer_printf(out, "v%d", operand->id);
}

static void print_step(LoopPrinter *printer, const Calc *step, SizeList sizes)
{
    Buffer *out = printer->out;
    buffer_puts(out, "        ");
    print_operand(step, out);
    buffer_puts(out, " = ");
    if (step->kind == CALC_LOAD) {
        print_access(printer, step->buffer, index_simplify(step->index, sizes));
    } else if (step->kind == CALC_INDEX) {
        index_print(index_simplify(step->index, sizes), out);
    } else {
        buffer_printf(out, "%s(", step->name);
        for (int i = 0; i < step->operand_count; i++) {
            buffer_puts(out, i ? ", " : "");
            print_operand(step->operands[i], out);
        }
        if (step->kind == CALC_SEARCH)
            buffer_printf(out, ", %s", buffer_at(printer, step->buffer)->name);
        else if (step->dtype)
            buffer_printf(out, ", %s", dtype_python_name(step->dtype));
        buffer_putc(out, ')');
    }
    end_line(printer);
}

static void print_loops(LoopPrinter *printer, const LoweredOperation *operation)
{
    static const char *const hints[] = {"", "  # inner", "  # outer", "  # outer, tiny"};
    Buffer *out = printer->out;
    const LoweredLoops *loops = &operation->loops;
    SizeList sizes = loops->body.sizes;
    buffer_puts(out, sizes.count ? "   " : "    once");
    for (int d = 0; d < sizes.count; d++) {
        const char *word = d == loops->body.iteration_count ? " over" : d ? "," : " for";
        buffer_printf(out, "%s d%d < ", word, d);
        index_print(sizes.items[d], out);
    }
    buffer_printf(out, ":%s", hints[operation->hint]);
    end_line(printer);
    for (int i = 0; i < loops->step_count; i++) {
        if (loops->steps[i]->kind != CALC_CONSTANT)
            print_step(printer, loops->steps[i], sizes);
    }
    const BodyAccess *store = &loops->body.accesses[loops->body.access_count - 1];
    buffer_puts(out, "        ");
    print_access(printer, store->buffer, store->index);
    buffer_puts(out, store->mode == STORE_ATOMIC_ADD ? " += " : " = ");
    if (operation->reduction)
        buffer_printf(
            out, "%s(",
            operation->kind == OPERATION_SCAN ? "scan" : reduction_type_name(operation->reduction));
    print_operand(loops->steps[loops->step_count - 1], out);
    buffer_puts(out, operation->reduction ? ")" : "");
    if (operation->result_index)
        buffer_printf(out, "[%d]", operation->result_index);
    end_line(printer);
}

static void print_operation(LoopPrinter *printer, int place)
{
    static const char *const kinds[] = {"pointwise", "scatter",  "reduction", "scan",   "sort",
                                        "library",   "fallback", "pick",      "nothing"};
    const LoweredOperation *operation = &printer->lowered->operations.items[place];
    Buffer *out = printer->out;
    printer->node = operation->maker;
    buffer_printf(out, "op%d: %s, for %s", place, kinds[operation->kind], operation->maker_name);
    if (operation->foreach_group)
        buffer_printf(out, ", in foreach group %d", operation->foreach_group);
    buffer_puts(out, operation->is_guess ? ", a guess" : "");
    end_line(printer);
    FOR_EACH (output, &operation->outputs) {
        buffer_puts(out, "    ");
        declare(printer, buffer_at(printer, *output));
    }
    if (operation_is_loops(operation)) {
        print_loops(printer, operation);
    } else if (operation->callee || operation->inputs.count) {
        buffer_printf(out, "    %s(", operation->callee ? operation->callee : "from");
        print_buffers(printer, "", &operation->inputs);
        buffer_putc(out, ')');
        if (operation->why)
            buffer_printf(out, "  # %s", operation->why);
        end_line(printer);
    }
}

void lowered_graph_print(const LoweredGraph *lowered, Buffer *out, IdList *line_nodes)
{
    LoopPrinter printer = {lowered, out, line_nodes};
    FOR_EACH (buffer, &lowered->buffers) {
        if (buffer->operation < 0) {
            buffer_puts(out, buffer->kind == BUFFER_INPUT ? "input " : "constant ");
            declare(&printer, buffer);
        }
    }
    for (int place = 0; place < lowered->operations.count; place++) {
        end_line(&printer);
        print_operation(&printer, place);
        printer.node = 0;
    }
    end_line(&printer);
    buffer_puts(out, "return");
    print_buffers(&printer, " ", &lowered->outputs);
    end_line(&printer);
}
