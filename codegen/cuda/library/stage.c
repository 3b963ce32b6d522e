/* Brings operands into the layouts, dtypes and alignment that a routine computes with. */
#include <string.h>

#include "codegen/cuda/library/session.h"

enum { SCRATCH_ALIGNMENT = 256 };

void *session_allocate(LibrarySession *session, size_t size)
{
    void *block = session->gpu->allocate(session->gpu, size, session->diagnostic);
    if (block)
        vec_push(&session->blocks, block);
    return block;
}

size_t session_reserve(PreparedRoutine *prepared, size_t size)
{
    size_t offset = (prepared->scratch_size + SCRATCH_ALIGNMENT - 1) & -(size_t)SCRATCH_ALIGNMENT;
    prepared->scratch_size = offset + size;
    return offset;
}

static size_t byte_count(const RoutineOperand *layout)
{
    return element_bytes(layout->dtype) * (size_t)layout_span(layout);
}

static bool is_kept(const PreparedRoutine *prepared, int role)
{
    return role == OPERAND_RIGHT && prepared->routine.is_packed;
}

PreparedRoutine stages_begin(LibrarySession *session, const Routine *routine)
{
    PreparedRoutine prepared = {session, *routine};
    for (int role = 0; role < OPERAND_COUNT; role++)
        prepared.stages[role].layout = *routine_operand(routine, role);
    return prepared;
}

void stage_as(PreparedRoutine *prepared, int role, RoutineOperand wanted, Dtype dtype)
{
    const RoutineOperand *given = routine_operand(&prepared->routine, role);
    wanted.dtype = dtype;
    bool is_copied = dtype != given->dtype || !layout_strides_match(given, &wanted);
    prepared->stages[role] = (DeviceOperand){
        wanted, is_copied, true,
        is_copied && !is_kept(prepared, role) ? session_reserve(prepared, byte_count(&wanted)) : 0};
}

Dtype stage_dtype(const Routine *routine)
{
    return routine->left.dtype == routine->right.dtype ? routine->left.dtype : DTYPE_FLOAT;
}

/* A weight that never changes is copied in the first run that has it. */
static bool find_kept(LibrarySession *session, DeviceView *view, DeviceView given)
{
    int64_t key[3 + 3 * ROUTINE_RANK_LIMIT] = {(int64_t)(uintptr_t)given.data, given.layout.dtype,
                                               view->layout.dtype};
    for (int d = 0; d < given.layout.rank; d++)
        memcpy(&key[3 + 3 * d],
               (int64_t[]){given.layout.sizes[d], given.layout.strides[d], view->layout.strides[d]},
               3 * sizeof *key);
    MapEntry *entry = map_insert(&session->weights, key, sizeof key);
    if (!entry->pointer && (view->data = session_allocate(session, byte_count(&view->layout))) &&
        kernel_copy(session, *view, given))
        entry->pointer = view->data;
    return (view->data = (char *)entry->pointer);
}

static DeviceView given_view(const Routine *routine, int role, void *const *buffers)
{
    const RoutineOperand *operand = routine_operand(routine, role);
    return (DeviceView){*operand, layout_is_given(operand) ? buffers[operand->buffer] : NULL};
}

static bool read_operand(PreparedRoutine *prepared, int role, DeviceView given, DeviceView *view)
{
    LibrarySession *session = prepared->session;
    DeviceOperand *stage = &prepared->stages[role];
    bool is_misaligned = stage->needs_alignment && (uintptr_t)given.data % LIBRARY_ALIGNMENT;
    *view = (DeviceView){stage->layout, given.data};
    if (!stage->is_copied && !is_misaligned)
        return true;
    if (is_kept(prepared, role))
        return find_kept(session, view, given);
    if (!stage->is_copied && !stage->aligned &&
        !(stage->aligned = session_allocate(session, byte_count(&stage->layout))))
        return false;
    view->data = stage->is_copied ? prepared->scratch + stage->offset : stage->aligned;
    return routine_writes(&prepared->routine, role) || kernel_copy(session, *view, given);
}

bool stages_run(PreparedRoutine *prepared, void *const *buffers)
{
    const Routine *routine = &prepared->routine;
    DeviceView given[OPERAND_COUNT], at[OPERAND_COUNT];
    bool ok = true;
    for (int role = 0; ok && role < OPERAND_COUNT; role++) {
        given[role] = given_view(routine, role, buffers);
        ok = read_operand(prepared, role, given[role], &at[role]);
    }
    ok = ok && prepared->run(prepared, at);
    for (int role = 0; ok && role < OPERAND_COUNT; role++) {
        if (routine_writes(routine, role) && at[role].data != given[role].data)
            ok = kernel_copy(prepared->session, given[role], at[role]);
    }
    return ok;
}
