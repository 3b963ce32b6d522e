/* A nest as a CUDA function, laid out as grid.c has decided. */
#include "codegen/cuda/grid.h"
#include "codegen/cuda/writer.h"
#include "ir/element.h"

static const unsigned char prelude[] = {
#include "codegen/cuda/prelude.cuh.inc"
};

const char *cuda_prelude(void)
{
    return (const char *)prelude;
}

/* Steps, from `first` up to `end`. */
typedef struct {
    StepId first, end;
} Steps;

static void end_line(Writer *writer, const char *text)
{
    buffer_printf(writer->out, "%s\n", text);
    if (writer->captions)
        vec_push(writer->captions->line_nodes, writer->node);
}

static PRINTF_LIKE(2) void begin_line(Writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_repeat(writer->out, ' ', 4 * writer->depth);
    buffer_vprintf(writer->out, format, arguments);
    va_end(arguments);
}

#define LINE(writer, ...) (begin_line(writer, __VA_ARGS__), end_line(writer, ""))

static void open_block(Writer *writer)
{
    end_line(writer, " {");
    writer->depth++;
}

static void close_block(Writer *writer)
{
    writer->depth--;
    LINE(writer, "}");
}

/* A backslash at the end of a comment would carry it over the next line. */
static void write_caption(Writer *writer, NodeId node)
{
    if (!writer->captions || node == writer->node)
        return;
    writer->node = node;
    begin_line(writer, "// ");
    writer->captions->describe(writer->captions->state, node, writer->out);
    Buffer *out = writer->out;
    while (strchr("\\ ", out->data[out->length - 1]))
        buffer_truncate(out, out->length - 1);
    end_line(writer, "");
}

static bool moves_in_packs(const Writer *writer, const Step *step)
{
    return writer->nest->tactics.width > 1 && step_is_packed(writer->nest, step);
}

static void write_element(Writer *writer, StepId id)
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
    return dtype == DTYPE_BOOL || dtype == DTYPE_HALF || dtype == DTYPE_BFLOAT16;
}

/* What lets only one thread store each element. */
static const char *store_guard(const Writer *writer, const Step *step)
{
    return !nest_has_sweeps(writer->nest) ? ""
           : step->sweep                  ? "if (team.is_live) "
                                          : "if (team.leads) ";
}

static void write_store(Writer *writer, StepId id)
{
    const Step *step = &writer->nest->steps.items[id];
    begin_line(writer, "%s", moves_in_packs(writer, step) ? "" : store_guard(writer, step));
    write_element(writer, id);
    bool converts = is_struct(step->dtype) || step->dtype != element_working_dtype(step->dtype);
    buffer_puts(writer->out, " = ");
    if (converts)
        buffer_printf(writer->out, is_struct(step->dtype) ? "to_%s(" : "%s(",
                      dtype_name(step->dtype));
    write_operand(writer, step->operands[0]);
    end_line(writer, converts ? ");" : ";");
}

static void write_step(Writer *writer, StepId id)
{
    const Step *step = &writer->nest->steps.items[id];
    if (step->kind == STEP_CONSTANT || step->kind == STEP_PARAMETER)
        return;
    if (step->kind == STEP_STORE) {
        write_store(writer, id);
        return;
    }
    write_caption(writer, step->node);
    if (step->kind == STEP_REQUIRE) {
        begin_line(writer, "if (!");
        write_operand(writer, step->operands[0]);
        buffer_printf(writer->out, ") *fault = %d", step->slot + 1);
    } else if (step_accumulates(step)) {
        begin_line(writer, "t%d = %s::of(t%d, ", id, write_fold_name(step->op), id);
        write_operand(writer, step->operands[0]);
        buffer_putc(writer->out, ')');
    } else {
        bool widens = step->kind == STEP_LOAD && is_struct(step->dtype);
        begin_line(writer, "const %s t%d = %s", write_working_type(step->dtype), id,
                   widens ? "widen(" : "");
        if (step->kind == STEP_LOAD)
            write_element(writer, id);
        else
            write_value(writer, step);
        buffer_puts(writer->out, widens ? ")" : "");
    }
    end_line(writer, ";");
}

static void write_pack_address(Writer *writer, const Step *step)
{
    write_buffer(writer, step->slot);
    buffer_puts(writer->out, " + (");
    write_offset(writer, &step->index, true);
    buffer_putc(writer->out, ')');
}

static void declare_pack(Writer *writer, StepId id)
{
    const Step *step = &writer->nest->steps.items[id];
    int width = writer->nest->tactics.width;
    if (step->kind == STEP_STORE) {
        LINE(writer, "Pack<%s, %d> p%d;", dtype_name(step->dtype), width, id);
        return;
    }
    begin_line(writer, "const auto p%d = load<%d>(", id, width);
    write_pack_address(writer, step);
    end_line(writer, ");");
}

/* Whether any step needs the counter of each lane of the vector loop. */
static bool has_lone_lanes(const Writer *writer, Steps steps, int loop)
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

/* The innermost steps: first what all lanes share, then the packs, and a loop over their lanes. */
static void write_lanes(Writer *writer, Steps steps, int loop)
{
    const Step *items = writer->nest->steps.items;
    bool has_packs = writer->nest->tactics.width > 1;
    for (StepId id = steps.first; id < steps.end; id++) {
        if (moves_in_packs(writer, &items[id]))
            declare_pack(writer, id);
        else if (!has_packs || !(items[id].varies || step_accumulates(&items[id])))
            write_step(writer, id);
    }
    if (!has_packs)
        return;
    LINE(writer, "#pragma unroll");
    begin_line(writer, "for (int lane = 0; lane < %d; lane++)", writer->nest->tactics.width);
    open_block(writer);
    if (has_lone_lanes(writer, steps, loop))
        LINE(writer, "const Index i%d = first%d + lane;", loop, loop);
    for (StepId id = steps.first; id < steps.end; id++) {
        if (items[id].varies || step_accumulates(&items[id]))
            write_step(writer, id);
    }
    close_block(writer);
    for (StepId id = steps.first; id < steps.end; id++) {
        if (items[id].kind == STEP_STORE && moves_in_packs(writer, &items[id])) {
            begin_line(writer, "%sstore(", store_guard(writer, &items[id]));
            write_pack_address(writer, &items[id]);
            buffer_printf(writer->out, ", p%d);", id);
            end_line(writer, "");
        }
    }
}

static int pack_of_loop(const Writer *writer, int loop)
{
    return writer->nest->loops.items[loop].is_vector ? writer->nest->tactics.width : 1;
}

static void write_trips(Writer *writer, int loop)
{
    Size extent = writer->nest->loops.items[loop].extent;
    int width = pack_of_loop(writer, loop);
    bool divides = extent.expr && width > 1;
    buffer_puts(writer->out, divides ? "(" : "");
    write_size(writer, extent.expr ? extent : size_of(extent.value / width));
    if (divides)
        buffer_printf(writer->out, " / %d)", width);
}

/* Of the loops of a sweep together, or of the outer ones. */
static void write_all_trips(Writer *writer, int sweep)
{
    int first = nest_first_loop(writer->nest, sweep),
        end = nest_first_loop(writer->nest, sweep + 1);
    buffer_puts(writer->out,
                writer->nest->tactics.has_long_indices && end - first > 1 ? "1LL * " : "");
    for (int loop = first; loop < end; loop++) {
        buffer_puts(writer->out, loop > first ? " * " : "");
        write_trips(writer, loop);
    }
}

/* Takes one count of all their trips apart into the counters of a sweep's loops. */
static void write_counters(Writer *writer, int sweep, const char *count)
{
    int first = nest_first_loop(writer->nest, sweep),
        end = nest_first_loop(writer->nest, sweep + 1);
    for (int loop = first; loop < end; loop++) {
        int width = pack_of_loop(writer, loop);
        if (size_same(writer->nest->loops.items[loop].extent, size_of(1)))
            continue; /* it stands in where there is no loop, and no step reads it */
        begin_line(writer, "const Index %s%d = %s", width > 1 ? "first" : "i", loop, count);
        for (int inner = end - 1; inner >= MAX(loop, first + 1); inner--) {
            buffer_puts(writer->out, inner > loop ? " / " : " % ");
            write_trips(writer, inner);
        }
        if (width > 1)
            buffer_printf(writer->out, " * %d", width);
        end_line(writer, ";");
    }
}

static void write_sweep_loop(Writer *writer, int sweep, Steps steps)
{
    enum { SHORT_BODY = 24 }; /* a longer one has loads enough in flight, and needs its registers */
    LINE(writer, "#pragma unroll %d", steps.end - steps.first <= SHORT_BODY ? 4 : 1);
    begin_line(writer, "for (Index trip = team.first; trip < ");
    write_all_trips(writer, sweep);
    buffer_puts(writer->out, "; trip += team.step)");
    open_block(writer);
    write_counters(writer, sweep, "trip");
    write_lanes(writer, steps, nest_first_loop(writer->nest, sweep + 1) - 1);
    close_block(writer);
}

/* How far a split nest has come. */
typedef struct {
    int stage, reduction;
} Stages;

#define FOR_EACH_REDUCTION(id, writer, steps)                   \
    for (StepId id = (steps).first; (id) < (steps).end; (id)++) \
        if ((writer)->nest->steps.items[id].kind == STEP_REDUCE)

static const char *fold_of(const Writer *writer, StepId id)
{
    return write_fold_name(writer->nest->steps.items[id].op);
}

static void write_combinations(Writer *writer, Steps steps)
{
    FOR_EACH_REDUCTION (id, writer, steps)
        LINE(writer, "t%d = team.combine<%s>(t%d);", id, fold_of(writer, id), id);
}

/* Its own launch ends with it. The later ones only collect what it has left. */
static void write_split_sweep(Writer *writer, int sweep, Steps steps, Stages *stages)
{
    int reduction = stages->reduction;
    begin_line(writer, "if (stage == %d)", stages->stage++);
    open_block(writer);
    write_sweep_loop(writer, sweep, steps);
    write_combinations(writer, steps);
    FOR_EACH_REDUCTION (id, writer, steps)
        LINE(writer, "team.leave(team.parts(scratch, %d), t%d);", reduction++, id);
    LINE(writer, "return;");
    close_block(writer);
    if (sweep == vec_last(&writer->nest->loops).sweep)
        LINE(writer, "if (blockIdx.y > 0) return;");
    FOR_EACH_REDUCTION (id, writer, steps)
        LINE(writer, "t%d = team.collect<%s>(team.parts(scratch, %d), t%d);", id,
             fold_of(writer, id), stages->reduction++, id);
}

static void write_sweep(Writer *writer, int sweep, Steps steps, Stages *stages)
{
    bool reduces = false;
    for (StepId id = steps.first; id < steps.end; id++) {
        const Step *step = &writer->nest->steps.items[id];
        reduces |= step->kind == STEP_REDUCE;
        if (!step_accumulates(step))
            continue;
        begin_line(writer, "%s t%d = ", write_working_type(step->dtype), id);
        write_number(writer, step->number, step->dtype);
        end_line(writer, ";");
    }
    if (reduces && writer->nest->tactics.is_split)
        write_split_sweep(writer, sweep, steps, stages);
    else
        write_sweep_loop(writer, sweep, steps);
    write_combinations(writer, steps);
}

static void write_rows(Writer *writer)
{
    const Nest *nest = writer->nest;
    begin_line(writer, "const Team<Index> team(%s, ",
               nest_sweeps_vectors(nest) ? "ALONG_X" : "ALONG_Y");
    write_all_trips(writer, 0);
    end_line(writer, ");");
    write_counters(writer, 0, "team.row");
    Stages stages = {0};
    for (StepId id = 0, end; id < nest->steps.count; id = end) {
        int sweep = nest->steps.items[id].sweep;
        for (end = id + 1;
             sweep && end < nest->steps.count && nest->steps.items[end].sweep == sweep;)
            end++;
        if (sweep)
            write_sweep(writer, sweep, (Steps){id, end}, &stages);
        else
            write_step(writer, id);
    }
}

static void write_elements(Writer *writer)
{
    LINE(writer, "const Index place = Index(blockIdx.x) * BLOCK + Index(threadIdx.x);");
    begin_line(writer, "if (place >= ");
    write_all_trips(writer, 0);
    end_line(writer, ") return;");
    write_counters(writer, 0, "place");
    write_lanes(writer, (Steps){0, writer->nest->steps.count}, writer->nest->loops.count - 1);
}

/* A buffer that only the kernel's other nests use has no name. */
static void write_buffer_parameter(Writer *writer, int buffer)
{
    const Step *use = NULL;
    FOR_EACH (step, &writer->nest->steps) {
        if (step_has_access(step) && step->slot == buffer && (!use || step->kind == STEP_STORE))
            use = step;
    }
    begin_line(writer, "%s%s *", use && use->kind == STEP_LOAD ? "const " : "",
               use ? dtype_name(use->dtype) : "void");
    if (use)
        write_buffer(writer, buffer);
    end_line(writer, ",");
}

static void write_nest(Writer *writer, const char *name)
{
    const Kernel *kernel = writer->kernel;
    const char *index = writer->nest->tactics.has_long_indices ? "Long" : "Int";
    writer->node = kernel->node;
    LINE(writer, "extern \"C\" __global__ void __launch_bounds__(BLOCK) %s(", name);
    writer->depth = 1;
    for (int i = 0; i < kernel->buffers.count; i++)
        write_buffer_parameter(writer, i);
    begin_line(writer, "%s", "");
    for (int i = 0; i < kernel->parameters.count; i++) {
        const KernelParameter *parameter = &kernel->parameters.items[i];
        buffer_printf(writer->out, "%s s%d, ",
                      parameter->size                        ? index
                      : parameter->value.kind == DATUM_FLOAT ? "Double"
                                                             : "Long",
                      i);
    }
    end_line(writer, "int *fault, Long *scratch, int stage)");
    end_line(writer, "{");
    LINE(writer, "typedef %s Index;", index);
    writer->node = 0;
    (nest_has_sweeps(writer->nest) ? write_rows : write_elements)(writer);
    close_block(writer);
}

void cuda_print_kernel(const Kernel *kernel, const Captions *captions, Buffer *out)
{
    Writer writer = {kernel, captions, out};
    Buffer name = {0};
    for (int i = 0; i < kernel->nests.count; i++) {
        writer.nest = &kernel->nests.items[i];
        if (writer.nest->routine)
            continue;
        if (name.length)
            end_line(&writer, "");
        kernel_name_nest(kernel, i, &name);
        write_nest(&writer, name.data);
    }
    buffer_free(&name);
}
