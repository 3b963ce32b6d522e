/* Products whose right factor differs through the batch, without oneDNN. A thread packs one panel
 * at a time, and takes the rows through it. */
#include "codegen/library/groups.h"
#include "codegen/library/panels.h"

typedef struct {
    Panels panels;
    int64_t matrices, bands; /* the rows are cut into bands where the panels are too few */
    int64_t desk_size;
    size_t desks_offset;
} Plan;

static void reserve_desks(PreparedRoutine *prepared, Plan *plan)
{
    plan->desk_size = plan->panels.depth * panels_widest(&plan->panels);
    plan->desks_offset = session_reserve_desks(prepared, &plan->desk_size);
}

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    int last = routine->result.rank - 1, threads = prepared->session->thread_count;
    int64_t rows = routine->result.sizes[last - 1], columns = routine->result.sizes[last];
    Plan *plan = NEW_PLAN(prepared, Plan);
    plan->panels = panels_plan(prepared, routine->left.sizes[last], columns);
    plan->matrices = operand_count(&routine->result) / (rows * columns);
    plan->bands = MIN(divide_up(threads, plan->matrices * plan->panels.count), rows);
    reserve_desks(prepared, plan);
    prepared->left = stage_lines(prepared, &routine->left);
    prepared->right = stage_in_place(&routine->right);
    plan->panels.dtype = routine->right.dtype;
    prepared->bias = stage_rows(prepared, &routine->bias);
    prepared->result = stage_lines(prepared, &routine->result);
    return true;
}

/* Of what a panel is packed from. They are counted through the batch. */
static Lookahead plan_fetch(const PreparedRoutine *prepared, const Operands *at, int64_t index,
                            int64_t row_count)
{
    const Plan *plan = prepared->plan;
    const RoutineOperand *right = &prepared->right.used;
    const int64_t *strides = right->strides + right->rank - 2;
    Panel panel = panels_at(&plan->panels, index % plan->panels.count);
    int64_t sizes[] = {plan->panels.depth, panel.end - panel.first},
            size = element_bytes(right->dtype);
    int64_t start = layout_offset(right, right->rank - 2, index / plan->panels.count) +
                    panel.first * strides[1];
    int outer = strides[1] > strides[0];
    return panels_look_ahead(&plan->panels, element_at(right->dtype, at->right, start),
                             sizes[outer], sizes[!outer] * size, strides[outer] * size,
                             row_count * sizes[0] * panel.pitch);
}

static void multiply_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    const RoutineOperand *left = &prepared->left.used, *right = &prepared->right.used,
                         *result = &prepared->result.used;
    int row = result->rank - 2;
    float *desk = session_desk(prepared, plan->desks_offset, plan->desk_size);
    ThreadShare tasks = threads_part(plan->matrices * plan->panels.count * plan->bands);
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        int64_t band = task % plan->bands, matrix = task / plan->bands / plan->panels.count;
        int64_t first = part_start(result->sizes[row], band, plan->bands);
        Panel panel = panels_at(&plan->panels, task / plan->bands % plan->panels.count);
        panel.offset = 0;
        if (task == tasks.begin || !band)
            panel_pack(&plan->panels, panel, desk,
                       element_at(right->dtype, at->right, layout_offset(right, row, matrix)),
                       right->strides[row], right->strides[row + 1]);
        Strip rows = {.row_count = part_start(result->sizes[row], band + 1, plan->bands) - first,
                      .result = at->result + layout_offset(result, row, matrix) +
                                first * result->strides[row],
                      .result_pitch = result->strides[row],
                      .left =
                          at->left + layout_offset(left, row, matrix) + first * left->strides[row],
                      .left_pitch = left->strides[row],
                      .runs = &(TermRun){0, plan->panels.depth},
                      .run_count = 1,
                      .bias = at->bias};
        Lookahead fetch =
            plan_fetch(prepared, at, MIN(task + 1, tasks.end - 1) / plan->bands, rows.row_count);
        rows.fetch = &fetch;
        Strip strip = panel_strip(rows, panel, desk, 0);
        prepared->session->micro->product->multiply(&strip);
    }
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    session_share(multiply_share, prepared, at,
                  operand_count(&prepared->routine.result) * plan->panels.depth >= PARALLEL_TERMS);
    return true;
}

const Algorithm batched_product = {prepare, run};

static bool prepare_groups(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    Plan *plan = NEW_PLAN(prepared, Plan);
    plan->panels = panels_plan(prepared, routine->left.sizes[1],
                               routine->right.sizes[routine->right.rank - 1]);
    reserve_desks(prepared, plan);
    prepared->left = stage_lines(prepared, &routine->left);
    prepared->right = stage_floats(prepared, &routine->right);
    prepared->values = stage_in_place(&routine->values);
    prepared->result = stage_rows(prepared, &routine->result);
    return true;
}

/* The operands are the first member of a Group. */
static void multiply_group_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Group *group = (const Group *)at;
    const Plan *plan = prepared->plan;
    const int64_t *strides = prepared->right.used.strides + prepared->right.used.rank - 2;
    float *desk = session_desk(prepared, plan->desks_offset, plan->desk_size);
    Panels panels = plan->panels;
    panels.depth = group->terms;
    ThreadShare share = threads_part(panels.count);
    for (int64_t i = share.begin; i < share.end; i++) {
        Panel panel = panels_at(&panels, i);
        panel.offset = 0;
        panel_pack(&panels, panel, desk, at->right, strides[0], strides[1]);
        Strip rows = {.row_count = group->rows,
                      .result = at->result,
                      .result_pitch = panels.columns,
                      .left = at->left,
                      .left_pitch = prepared->left.used.strides[0],
                      .runs = &(TermRun){0, group->terms},
                      .run_count = 1};
        Strip strip = panel_strip(rows, panel, desk, 0);
        prepared->session->micro->product->multiply(&strip);
    }
}

static bool multiply_group(const PreparedRoutine *prepared, const Group *group)
{
    const Plan *plan = prepared->plan;
    session_share(multiply_group_share, prepared, &group->at,
                  group->rows * group->terms * plan->panels.columns >= PARALLEL_TERMS);
    return true;
}

static bool run_groups(const PreparedRoutine *prepared, const Operands *at)
{
    return groups_run(prepared, at, multiply_group);
}

const Algorithm grouped_product = {prepare_groups, run_groups};
