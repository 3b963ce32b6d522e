/* Sorts: a launch for each doubling of the runs, between two lists of places in the scratch. */
#include "codegen/cuda/library/session.h"

static bool run(const PreparedRoutine *prepared, const DeviceView *at)
{
    const Routine *routine = &prepared->routine;
    int64_t count = operand_count(&routine->left), length = routine->left.sizes[1];
    int64_t *lists = (int64_t *)prepared->scratch, *from = NULL;
    void *keys = at[OPERAND_LEFT].data;
    Dtype dtype = routine->left.dtype;
    int key_kind = dtype == DTYPE_LONG ? 0 : dtype == DTYPE_FLOAT ? 1 : 2;
    bool ok = true, is_last = false, descends = routine->kind == ROUTINE_DESCENDING;
    for (int64_t span = 1; ok && !is_last; span *= 2) {
        is_last = 2 * span >= length;
        int64_t *to = is_last         ? (int64_t *)at[OPERAND_RESULT].data
                      : from == lists ? lists + count
                                      : lists;
        int64_t kept = is_last ? routine->result.sizes[1] : length;
        ok = kernel_launch(
            prepared->session, OWN_HELPERS, "merge_runs", count,
            (void *[]){&count, &length, &span, &keys, &key_kind, &descends, &from, &to, &kept});
        from = to;
    }
    return ok;
}

bool order_prepare(PreparedRoutine *prepared)
{
    prepared->run = run;
    session_reserve(prepared, 2 * sizeof(int64_t) * operand_count(&prepared->routine.left));
    return true;
}
