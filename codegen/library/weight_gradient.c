/* The gradient of a convolution's weight, without oneDNN. For each tap of the kernel it is a
 * product that sums over pixels: of the result's gradient, and the image as that tap sees it. A
 * thread packs one panel of that at a time, for a few lines of pixels. */
#include "codegen/library/panels.h"

enum { PACKED_PIXELS = 512 };

typedef struct {
    Panels panels;              /* of one line, with the input channels of one group */
    RoutineOperand taps, lines; /* where each starts in the padded image */
    int64_t pixel_stride, packed_lines;
    int64_t desk_size;
    size_t desks_offset;
} Plan;

/* With its channels outermost. */
static RoutineOperand lay_out_gradient(const RoutineOperand *given)
{
    RoutineOperand gradient = layout_dense(given, given->rank - 1);
    gradient.strides[0] = gradient.strides[1];
    gradient.strides[1] *= gradient.sizes[0];
    return gradient;
}

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    int last = routine->left.rank - 1;
    prepared->left = stage_padded(prepared);
    prepared->right = stage_as(prepared, &routine->right, lay_out_gradient(&routine->right));
    prepared->result = stage_channels_last(prepared, &routine->result);
    const int64_t *strides = prepared->left.used.strides;
    Plan *plan = NEW_PLAN(prepared, Plan);
    *plan = (Plan){panels_plan(prepared, routine->right.sizes[last], routine->result.sizes[1]),
                   {.rank = last - 1},
                   {.rank = last - 1, {routine->right.sizes[0]}, {strides[0]}},
                   strides[last] * routine->stride[last - 2],
                   divide_up(PACKED_PIXELS, routine->right.sizes[last])};
    for (int i = 0; i < last - 1; i++) {
        plan->taps.sizes[i] = routine->result.sizes[2 + i];
        plan->taps.strides[i] = strides[2 + i] * routine->dilation[i];
        plan->lines.sizes[1 + i] = routine->right.sizes[2 + i];
        plan->lines.strides[1 + i] = strides[2 + i] * routine->stride[i];
    }
    plan->desk_size = plan->packed_lines * plan->panels.depth * plan->panels.lanes *
                      prepared->session->micro->widest;
    plan->desks_offset = session_reserve(prepared, sizeof(float) * plan->desk_size *
                                                       prepared->session->thread_count);
    return true;
}

static void sum_panel(const PreparedRoutine *prepared, const Operands *at, int64_t group,
                      int64_t tap, Panel panel)
{
    const Plan *plan = prepared->plan;
    float *desk = session_scratch(prepared, plan->desks_offset) + threads_rank() * plan->desk_size;
    int64_t width = plan->panels.depth, inputs = plan->panels.columns;
    int64_t outputs = prepared->routine.result.sizes[0] / prepared->routine.groups;
    int64_t lines = operand_count(&plan->lines), pitch = operand_count(&plan->taps) * inputs;
    const float *image =
        at->left + layout_offset(&plan->taps, plan->taps.rank, tap) + group * inputs;
    for (int64_t first = 0; first < lines; first += plan->packed_lines) {
        int64_t count = MIN(plan->packed_lines, lines - first);
        for (int64_t i = 0; i < count; i++) {
            panel.offset = i * width * panel.pitch;
            panel_pack(&plan->panels, panel, desk,
                       image + layout_offset(&plan->lines, plan->lines.rank, first + i),
                       plan->pixel_stride, 1);
        }
        panel.offset = 0;
        Strip rows = {.row_count = outputs,
                      .result = at->result + group * outputs * pitch + tap * inputs,
                      .result_pitch = pitch,
                      .left = at->right + (group * outputs * lines + first) * width,
                      .left_pitch = lines * width,
                      .runs = &(TermRun){0, count * width},
                      .run_count = 1,
                      .adds = first > 0};
        Strip strip = panel_strip(rows, panel, desk, 0);
        prepared->session->micro->product->multiply(&strip);
    }
}

static void sum_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    int64_t taps = operand_count(&plan->taps), count = plan->panels.count;
    ThreadShare tasks = threads_part(prepared->routine.groups * taps * count);
    for (int64_t task = tasks.begin; task < tasks.end; task++)
        sum_panel(prepared, at, task / count / taps, task / count % taps,
                  panels_at(&plan->panels, task % count));
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const Routine *routine = &prepared->routine;
    int64_t pixels = operand_count(&routine->right) / routine->right.sizes[1];
    session_share(sum_share, prepared, at,
                  operand_count(&routine->result) * pixels >= PARALLEL_TERMS);
    return true;
}

const Algorithm tapped_weight_gradient = {prepare, run};
