/* Lines of CUDA C, and steps as statements. */
#include "codegen/cuda/grid.h"
#include "codegen/cuda/writer.h"
#include "ir/element.h"

void write_line_end(SourceWriter *writer, const char *text)
{
    buffer_printf(writer->out, "%s\n", text);
    if (writer->captions)
        vec_push(writer->captions->line_nodes, writer->node);
}

void write_line_start(SourceWriter *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_repeat(writer->out, ' ', 4 * writer->depth);
    buffer_vprintf(writer->out, format, arguments);
    va_end(arguments);
}

void write_block_start(SourceWriter *writer)
{
    write_line_end(writer, " {");
    writer->depth++;
}

void write_block_end(SourceWriter *writer)
{
    writer->depth--;
    LINE(writer, "}");
}

/* A backslash at the end of a comment would carry it over the next line. */
static void write_caption(SourceWriter *writer, NodeId node)
{
    if (!writer->captions || node == writer->node)
        return;
    writer->node = node;
    write_line_start(writer, "// ");
    writer->captions->describe(writer->captions->state, node, writer->out);
    Buffer *out = writer->out;
    while (strchr("\\ ", out->data[out->length - 1]))
        buffer_truncate(out, out->length - 1);
    write_line_end(writer, "");
}

static bool moves_in_packs(const SourceWriter *writer, const Step *step)
{
    return writer->nest->tactics.width > 1 && step_is_packed(writer->nest, step);
}

static void write_element(SourceWriter *writer, StepId id)
{
    const Step *step = &writer->nest->steps.items[id];
    if (moves_in_packs(writer, step)) {
        buffer_printf(writer->out, "p%d.lanes[lane]", id);
        return;
    }
    write_buffer(writer, step->slot);
    buffer_putc(writer->out, '[');
    write_offset(writer, &step->index, false);
    buffer_putc(writer->out, ']');
}

static bool is_struct(Dtype dtype)
{
    return dtype == DTYPE_BOOL || dtype_is_narrow(dtype);
}

static bool is_in_scan(const SourceWriter *writer, const Step *step)
{
    return step->sweep && nest_count_steps(writer->nest, STEP_SCAN);
}

/* What lets only one thread store each element. */
static const char *store_guard(const SourceWriter *writer, const Step *step)
{
    return !nest_has_sweeps(writer->nest) ? ""
           : is_in_scan(writer, step)     ? "if (keeps) "
           : step->sweep                  ? "if (team.is_live) "
                                          : "if (team.leads) ";
}

static void write_store(SourceWriter *writer, StepId id)
{
    const Step *step = &writer->nest->steps.items[id];
    write_line_start(writer, "%s", moves_in_packs(writer, step) ? "" : store_guard(writer, step));
    if (step_is_guarded_store(step)) {
        buffer_puts(writer->out, "if (");
        write_operand(writer, step->operands[1]);
        buffer_puts(writer->out, ") ");
    }
    if (step->op) {
        buffer_printf(writer->out, "merge_atomically(%s(), &", write_fold_name(step->op));
        write_element(writer, id);
        buffer_puts(writer->out, ", ");
        write_operand(writer, step->operands[0]);
        write_line_end(writer, ");");
        return;
    }
    write_element(writer, id);
    bool converts = is_struct(step->dtype) || step->dtype != element_working_dtype(step->dtype);
    buffer_puts(writer->out, " = ");
    if (converts)
        buffer_printf(writer->out, is_struct(step->dtype) ? "to_%s(" : "%s(",
                      dtype_name(step->dtype));
    write_operand(writer, step->operands[0]);
    write_line_end(writer, converts ? ");" : ";");
}

static void write_step(SourceWriter *writer, StepId id)
{
    const Step *step = &writer->nest->steps.items[id];
    if (step->kind == STEP_CONSTANT || step->kind == STEP_PARAMETER ||
        (step->kind == STEP_WHILE && !step->sweep))
        return;
    if (step->kind == STEP_STORE) {
        write_store(writer, id);
        return;
    }
    write_caption(writer, step->node);
    if (step->kind == STEP_REQUIRE) {
        write_line_start(writer, "if (%s!", is_in_scan(writer, step) ? "keeps && " : "");
        write_operand(writer, step->operands[0]);
        buffer_printf(writer->out, ") *fault = %d", step->slot + 1);
    } else if (step->kind == STEP_WHILE) {
        write_line_start(writer, "if (!");
        write_operand(writer, step->operands[0]);
        buffer_puts(writer->out, ") break");
    } else if (step->kind == STEP_SCAN) {
        write_line_start(writer, "const %s t%d = team.scan<%s>(c%d, ",
                         write_working_type(step->dtype), id, write_fold_name(step->op), id);
        write_operand(writer, step->operands[0]);
        buffer_putc(writer->out, ')');
    } else if (step->kind == STEP_REDUCE) {
        const char *lane = step_keeps_lanes(writer->nest, step) ? "[lane]" : "";
        write_line_start(writer, "t%d%s = %s::of(t%d%s, ", id, lane, write_fold_name(step->op), id,
                         lane);
        write_operand(writer, step->operands[0]);
        buffer_putc(writer->out, ')');
    } else {
        bool widens = step->kind == STEP_LOAD && is_struct(step->dtype);
        if (step_keeps_lanes(writer->nest, step))
            write_line_start(writer, "t%d[lane] = ", id);
        else
            write_line_start(writer, "const %s t%d = ", write_working_type(step->dtype), id);
        buffer_puts(writer->out, widens ? "widen(" : "");
        if (step->kind == STEP_LOAD)
            write_element(writer, id);
        else
            write_value(writer, step);
        buffer_puts(writer->out, widens ? ")" : "");
    }
    write_line_end(writer, ";");
}

static void write_pack_address(SourceWriter *writer, const Step *step)
{
    write_buffer(writer, step->slot);
    buffer_puts(writer->out, " + (");
    write_offset(writer, &step->index, true);
    buffer_putc(writer->out, ')');
}

static void declare_pack(SourceWriter *writer, StepId id)
{
    const Step *step = &writer->nest->steps.items[id];
    int width = writer->nest->tactics.width;
    if (step->kind == STEP_STORE) {
        LINE(writer, "Pack<%s, %d> p%d;", dtype_name(step->dtype), width, id);
        return;
    }
    write_line_start(writer, "const auto p%d = load<%d>(", id, width);
    write_pack_address(writer, step);
    write_line_end(writer, ");");
}

/* Whether any step needs the counter of each lane of the vector loop. */
static bool has_lone_lanes(const SourceWriter *writer, Steps steps, int loop)
{
    for (StepId id = steps.first; id < steps.end; id++) {
        const Step *step = &writer->nest->steps.items[id];
        for (int i = 0; !moves_in_packs(writer, step) && i < step->index.count; i++) {
            if (step->index.terms[i].loop == loop)
                return true;
        }
    }
    return false;
}

static bool runs_in_lanes(const Nest *nest, const Step *step)
{
    return nest->tactics.width > 1 &&
           (step->varies || (step->kind == STEP_REDUCE && nest_sweeps_vectors(nest)));
}

void write_lanes(SourceWriter *writer, Steps steps)
{
    const Nest *nest = writer->nest;
    const Step *items = nest->steps.items;
    bool has_lanes = false;
    for (StepId id = steps.first; id < steps.end; id++) {
        if (step_keeps_lanes(nest, &items[id]) && !items[id].sweep)
            LINE(writer, "%s t%d[%d];", write_working_type(items[id].dtype), id,
                 nest->tactics.width);
        if (moves_in_packs(writer, &items[id]))
            declare_pack(writer, id);
        else if (!runs_in_lanes(nest, &items[id]))
            write_step(writer, id);
        has_lanes |= runs_in_lanes(nest, &items[id]);
    }
    if (!has_lanes)
        return;
    int loop =
        nest_first_loop(nest, (nest_sweeps_vectors(nest) ? items[steps.first].sweep : 0) + 1) - 1;
    LINE(writer, "#pragma unroll");
    write_line_start(writer, "for (int lane = 0; lane < %d; lane++)", writer->nest->tactics.width);
    write_block_start(writer);
    if (has_lone_lanes(writer, steps, loop))
        LINE(writer, "const Index i%d = first%d + lane;", loop, loop);
    for (StepId id = steps.first; id < steps.end; id++) {
        if (runs_in_lanes(nest, &items[id]))
            write_step(writer, id);
    }
    write_block_end(writer);
    for (StepId id = steps.first; id < steps.end; id++) {
        if (items[id].kind == STEP_STORE && moves_in_packs(writer, &items[id])) {
            write_line_start(writer, "%sstore(", store_guard(writer, &items[id]));
            write_pack_address(writer, &items[id]);
            buffer_printf(writer->out, ", p%d);", id);
            write_line_end(writer, "");
        }
    }
}
