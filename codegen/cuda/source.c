/* A nest as a CUDA function, laid out as grid.c has decided. */
#include "codegen/cuda/grid.h"
#include "codegen/cuda/writer.h"

static const unsigned char prelude[] = {
#include "codegen/cuda/prelude.cuh.inc"
};

const char *cuda_prelude(void)
{
    return (const char *)prelude;
}

/* How many of its iterations one trip stands for. */
static int stride_of_loop(const Nest *nest, int loop)
{
    return nest->loops.items[loop].is_vector ? nest->tactics.width
           : nest_is_patched(nest, loop)     ? nest_patch_rows(nest)
                                             : 1;
}

static void write_trips(SourceWriter *writer, int loop)
{
    Size extent = writer->nest->loops.items[loop].extent;
    int stride = stride_of_loop(writer->nest, loop);
    if (!extent.expr || stride == 1) {
        write_size(writer, extent.expr ? extent : size_of((extent.value + stride - 1) / stride));
        return;
    }
    bool rounds_up = nest_is_patched(writer->nest, loop);
    buffer_puts(writer->out, rounds_up ? "((" : "(");
    write_size(writer, extent);
    if (rounds_up)
        buffer_printf(writer->out, " + %d)", stride - 1);
    buffer_printf(writer->out, " / %d)", stride);
}

/* Of the loops of a sweep together, or of the outer ones. */
static void write_all_trips(SourceWriter *writer, int sweep)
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
static void write_counters(SourceWriter *writer, int sweep, const char *count)
{
    int first = nest_first_loop(writer->nest, sweep),
        end = nest_first_loop(writer->nest, sweep + 1);
    for (int loop = first; loop < end; loop++) {
        int stride = stride_of_loop(writer->nest, loop);
        bool is_patched = nest_is_patched(writer->nest, loop);
        if (size_same(writer->nest->loops.items[loop].extent, size_of(1)))
            continue; /* it stands in where there is no loop, and no step reads it */
        write_line_start(writer, "const Index %s%d = %s", stride > 1 && !is_patched ? "first" : "i",
                         loop, count);
        for (int inner = end - 1; inner >= MAX(loop, first + 1); inner--) {
            buffer_puts(writer->out, inner > loop ? " / " : " % ");
            write_trips(writer, inner);
        }
        if (stride > 1)
            buffer_printf(writer->out, " * %d", stride);
        if (is_patched)
            buffer_printf(writer->out, " + Index(threadIdx.x %% %d)", stride);
        write_line_end(writer, ";");
    }
}

/* Unrolling puts more loads in flight. A long body, or one with many, needs its registers. */
static int unrolling(const SourceWriter *writer, Steps steps)
{
    enum { SHORT_BODY = 24, FEW_LOADS = 4 };
    int loads = 0;
    for (StepId id = steps.first; id < steps.end; id++)
        loads += writer->nest->steps.items[id].kind == STEP_LOAD;
    return steps.end - steps.first > SHORT_BODY ? 1 : loads > FEW_LOADS ? 2 : 4;
}

static void write_sweep_loop(SourceWriter *writer, int sweep, Steps steps)
{
    LINE(writer, "#pragma unroll %d", unrolling(writer, steps));
    write_line_start(writer, "for (Index trip = team.first; trip < ");
    write_all_trips(writer, sweep);
    buffer_puts(writer->out, "; trip += team.step)");
    write_block_start(writer);
    write_counters(writer, sweep, "trip");
    write_lanes(writer, steps);
    write_block_end(writer);
}

static void write_lockstep_sweep(SourceWriter *writer, Steps steps)
{
    int inner = writer->nest->loops.count - 1, outer = inner - 1;
    write_line_start(writer, "for (Index i%d = 0; i%d < ", outer, outer);
    write_trips(writer, outer);
    buffer_printf(writer->out, "; i%d++)", outer);
    write_block_start(writer);
    write_line_start(writer, "for (Index i%d = team.first; i%d < ", inner, inner);
    write_trips(writer, inner);
    buffer_printf(writer->out, "; i%d += team.step)", inner);
    write_block_start(writer);
    write_lanes(writer, steps);
    write_block_end(writer);
    LINE(writer, "__syncthreads();");
    write_block_end(writer);
}

/* How far a split nest has come. */
typedef struct {
    int stage, reduction;
} Stages;

#define FOR_EACH_OF_KIND(id, writer, steps, wanted)             \
    for (StepId id = (steps).first; (id) < (steps).end; (id)++) \
        if ((writer)->nest->steps.items[id].kind == (wanted))

static const char *fold_of(const SourceWriter *writer, StepId id)
{
    return write_fold_name(writer->nest->steps.items[id].op);
}

static int lanes_of(const SourceWriter *writer, StepId id)
{
    const Nest *nest = writer->nest;
    return step_keeps_lanes(nest, &nest->steps.items[id]) ? nest->tactics.width : 1;
}

static void write_combinations(SourceWriter *writer, Steps steps)
{
    FOR_EACH_OF_KIND (id, writer, steps, STEP_REDUCE)
        LINE(writer, "team.combine<%s>(t%d);", fold_of(writer, id), id);
}

/* Its own launch ends with it. The later ones only collect what it has left. */
static void write_split_sweep(SourceWriter *writer, int sweep, Steps steps, Stages *stages)
{
    int reduction = stages->reduction;
    write_line_start(writer, "if (stage == %d)", stages->stage++);
    write_block_start(writer);
    write_sweep_loop(writer, sweep, steps);
    write_combinations(writer, steps);
    FOR_EACH_OF_KIND (id, writer, steps, STEP_REDUCE) {
        LINE(writer, "team.leave(scratch, %d, t%d);", reduction, id);
        reduction += lanes_of(writer, id);
    }
    LINE(writer, "return;");
    write_block_end(writer);
    if (sweep == vec_last(&writer->nest->loops).sweep)
        LINE(writer, "if (blockIdx.y > 0) return;");
    FOR_EACH_OF_KIND (id, writer, steps, STEP_REDUCE) {
        LINE(writer, "team.collect<%s>(scratch, %d, t%d, gridDim.y);", fold_of(writer, id),
             stages->reduction, id);
        stages->reduction += lanes_of(writer, id);
    }
}

/* All members make every trip, for the sake of the shuffles, and those past the end keep nothing.
 * Where blocks share the row, nor does any launch but the last. */
static void write_scanning_sweep(SourceWriter *writer, int sweep, Steps steps)
{
    const Nest *nest = writer->nest;
    int stage = 0;
    FOR_EACH_OF_KIND (id, writer, steps, STEP_SCAN) {
        if (nest->tactics.is_split)
            LINE(writer, "if (stage > %d) team.resume<%s>(scratch, %d, c%d);", stage,
                 fold_of(writer, id), stage, id);
        stage++;
    }
    write_line_start(writer, "const Index length = ");
    write_all_trips(writer, sweep);
    write_line_end(writer, ", end = team.piece_start(length, blockIdx.y + 1);");
    LINE(writer, "#pragma unroll 1");
    write_line_start(writer,
                     "for (Index start = team.piece_start(length, blockIdx.y); start < end; "
                     "start += team.size)");
    write_block_start(writer);
    LINE(writer, "const Index trip = least(start + team.member, end - 1);");
    LINE(writer, "const bool keeps = team.is_live && start + team.member < end && stage == %d;",
         nest->tactics.is_split ? stage : 0);
    write_counters(writer, sweep, "trip");
    write_lanes(writer, steps);
    write_block_end(writer);
    stage = 0;
    FOR_EACH_OF_KIND (id, writer, steps, STEP_SCAN) {
        if (nest->tactics.is_split)
            LINE(writer, "if (stage == %d) team.leave(scratch, %d, c%d);", stage, stage, id);
        stage++;
    }
}

static void write_sweep(SourceWriter *writer, int sweep, Steps steps, Stages *stages)
{
    bool reduces = false, scans = false;
    for (StepId id = steps.first; id < steps.end; id++) {
        const Step *step = &writer->nest->steps.items[id];
        reduces |= step->kind == STEP_REDUCE;
        scans |= step->kind == STEP_SCAN;
        if (!step_accumulates(step))
            continue;
        int lanes = lanes_of(writer, id);
        write_line_start(writer, "%s %c%d", write_working_type(step->dtype),
                         step->kind == STEP_SCAN ? 'c' : 't', id);
        buffer_printf(writer->out, lanes > 1 ? "[%d] = {" : " = ", lanes);
        for (int lane = 0; lane < lanes; lane++) {
            buffer_puts(writer->out, lane ? ", " : "");
            write_number(writer, step->number, step->dtype);
        }
        write_line_end(writer, lanes > 1 ? "};" : ";");
    }
    if (scans)
        write_scanning_sweep(writer, sweep, steps);
    else if (vec_last(&writer->nest->loops).is_lockstep)
        write_lockstep_sweep(writer, steps);
    else if (reduces && writer->nest->tactics.is_split)
        write_split_sweep(writer, sweep, steps, stages);
    else
        write_sweep_loop(writer, sweep, steps);
    write_combinations(writer, steps);
}

/* The steps from `first` on that are in its sweep, or like it in none. */
static Steps find_run(const Nest *nest, StepId first)
{
    StepId end = first + 1;
    while (end < nest->steps.count &&
           nest->steps.items[end].sweep == nest->steps.items[first].sweep)
        end++;
    return (Steps){first, end};
}

static void write_rows(SourceWriter *writer)
{
    const Nest *nest = writer->nest;
    write_line_start(writer, "const Team<Index> team(%s, ",
                     nest_sweeps_vectors(nest) ? "ALONG_X" : "ALONG_Y");
    write_all_trips(writer, 0);
    write_line_end(writer, ");");
    write_counters(writer, 0, "team.row");
    Stages stages = {0};
    for (Steps run = {0}; run.end < nest->steps.count;) {
        run = find_run(nest, run.end);
        int sweep = nest->steps.items[run.first].sweep;
        if (sweep)
            write_sweep(writer, sweep, run, &stages);
        else
            write_lanes(writer, run);
    }
}

static void write_elements(SourceWriter *writer)
{
    if (nest_is_copy(writer->nest)) {
        write_line_start(writer, "if (");
        write_buffer(writer, writer->nest->steps.items[0].slot);
        buffer_puts(writer->out, " == ");
        write_buffer(writer, writer->nest->steps.items[1].slot);
        write_line_end(writer, ") return;");
    }
    const Nest *nest = writer->nest;
    if (nest->tactics.is_tiled)
        LINE(writer, "const Index place = (Index(blockIdx.x) * BLOCK + Index(threadIdx.x)) / %d;",
             nest_patch_rows(nest));
    else
        LINE(writer, "const Index place = Index(blockIdx.x) * BLOCK + Index(threadIdx.x);");
    write_line_start(writer, "if (place >= ");
    write_all_trips(writer, 0);
    write_line_end(writer, ") return;");
    write_counters(writer, 0, "place");
    if (nest->tactics.is_tiled) {
        write_line_start(writer, "if (i%d >= ", nest->loops.count - 2);
        write_size(writer, nest->loops.items[nest->loops.count - 2].extent);
        write_line_end(writer, ") return;");
    }
    write_lanes(writer, (Steps){0, writer->nest->steps.count});
}

/* A buffer that only the kernel's other nests use has no name. */
static void write_buffer_parameter(SourceWriter *writer, int buffer)
{
    const Step *use = NULL;
    FOR_EACH (step, &writer->nest->steps) {
        if (step_has_access(step) && step->slot == buffer && (!use || step->kind == STEP_STORE))
            use = step;
    }
    write_line_start(writer, "%s%s *", use && use->kind == STEP_LOAD ? "const " : "",
                     use ? dtype_name(use->dtype) : "void");
    if (use)
        write_buffer(writer, buffer);
    write_line_end(writer, ",");
}

/* How many must fit on a multiprocessor, which gives a thread 64 registers, or 128 where it may
 * need them. Left to choose, ptxas spills a few to fit in one more block. */
static int resident_blocks(const SourceWriter *writer)
{
    enum { LONG_NEST = 200, LOADED_BYTES = 128 };
    const Nest *nest = writer->nest;
    bool is_heavy = nest->steps.count > LONG_NEST || nest_packs_rows(nest);
    for (Steps run = {0}; run.end < nest->steps.count;) {
        run = find_run(nest, run.end);
        int loaded = 0;
        for (const Step *step = nest->steps.items + run.first; step < nest->steps.items + run.end;
             step++) {
            if (step->kind == STEP_LOAD)
                loaded += dtype_size(step->dtype) * (step->varies ? nest->tactics.width : 1);
            is_heavy |= step->kind == STEP_APPLY && step->dtype == DTYPE_DOUBLE;
        }
        is_heavy |= loaded * (nest->steps.items[run.first].sweep ? unrolling(writer, run) : 1) >
                    LOADED_BYTES;
    }
    return is_heavy ? 2 : 4;
}

static void write_nest(SourceWriter *writer, const char *name)
{
    const Kernel *kernel = writer->kernel;
    const char *index = writer->nest->tactics.has_long_indices ? "Long" : "Int";
    writer->node = kernel->node;
    LINE(writer, "extern \"C\" __global__ void __launch_bounds__(BLOCK, %d) %s(",
         resident_blocks(writer), name);
    writer->depth = 1;
    for (int i = 0; i < kernel->buffers.count; i++)
        write_buffer_parameter(writer, i);
    write_line_start(writer, "%s", "");
    for (int i = 0; i < kernel->parameters.count; i++) {
        const KernelParameter *parameter = &kernel->parameters.items[i];
        buffer_printf(writer->out, "%s s%d, ",
                      parameter->size                        ? index
                      : parameter->value.kind == DATUM_FLOAT ? "Double"
                                                             : "Long",
                      i);
    }
    write_line_end(writer, "int *fault, Long *scratch, int stage)");
    write_line_end(writer, "{");
    LINE(writer, "typedef %s Index;", index);
    writer->node = 0;
    (nest_has_sweeps(writer->nest) ? write_rows : write_elements)(writer);
    write_block_end(writer);
}

void cuda_print_kernel(const Kernel *kernel, const Captions *captions, Buffer *out)
{
    SourceWriter writer = {kernel, captions, out};
    Buffer name = {0};
    for (int i = 0; i < kernel->nests.count; i++) {
        writer.nest = &kernel->nests.items[i];
        if (writer.nest->routine)
            continue;
        if (name.length)
            write_line_end(&writer, "");
        kernel_name_nest(kernel, i, &name);
        write_nest(&writer, name.data);
    }
    buffer_free(&name);
}
