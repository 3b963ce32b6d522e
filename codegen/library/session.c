#include "codegen/library/session.h"

#include <string.h>

enum { ALIGNMENT = 64 };

static size_t align(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

void *session_allocate(const LibrarySession *session, size_t size)
{
    void *block = memory_allocate_block(size);
    if (!block)
        diagnose(session->diagnostic, "out of memory: a library routine needs %zu bytes", size);
    return block;
}

bool session_grow_scratch(LibrarySession *session, size_t size)
{
    if (size <= session->scratch_size)
        return true;
    char *scratch = session_allocate(session, size);
    if (!scratch)
        return false;
    free(session->scratch);
    session->scratch = scratch;
    session->scratch_size = size;
    return true;
}

size_t session_reserve(PreparedRoutine *prepared, size_t size)
{
    size_t offset = prepared->scratch_size;
    prepared->scratch_size += align(size);
    return offset;
}

float *session_scratch(const PreparedRoutine *prepared, size_t offset)
{
    return (float *)(prepared->session->scratch + prepared->scratch_start + offset);
}

size_t session_reserve_desks(PreparedRoutine *prepared, int64_t *size)
{
    *size = (int64_t)(align(sizeof(float) * *size) / sizeof(float));
    return session_reserve(prepared, sizeof(float) * *size * prepared->session->thread_count);
}

float *session_desk(const PreparedRoutine *prepared, size_t offset, int64_t size)
{
    return session_scratch(prepared, offset) + threads_rank() * size;
}

void session_finish(const PreparedRoutine *prepared, const Operands *at, Tile tile,
                    const float *sums, int64_t pitch)
{
    Dtype dtype = prepared->result.used.dtype;
    int64_t columns = routine_columns(&prepared->routine);
    if (dtype != DTYPE_FLOAT)
        prepared->session->micro->copy->copy(
            &(CopyShape){dtype,
                         DTYPE_FLOAT,
                         {tile.column_end - tile.column_begin, 1, 1},
                         {tile.row_end - tile.row_begin, columns, pitch},
                         {1}},
            element_at(dtype, at->result, tile.row_begin * columns + tile.column_begin), sums);
    epilogue_run(at, tile);
}

int session_count_threads(const LibrarySession *session)
{
    return MIN(session->thread_count, threads_offered());
}

typedef struct {
    void (*work)(const PreparedRoutine *, const Operands *);
    const PreparedRoutine *prepared;
    const Operands *at;
} SharedWork;

static void do_part(const void *state)
{
    const SharedWork *shared = state;
    shared->work(shared->prepared, shared->at);
}

void session_share(void (*work)(const PreparedRoutine *, const Operands *),
                   const PreparedRoutine *prepared, const Operands *at, bool threads_pay)
{
    threads_run(threads_pay ? session_count_threads(prepared->session) : 1, do_part,
                &(SharedWork){work, prepared, at});
}

StagedOperand stage_in_place(const RoutineOperand *given)
{
    return (StagedOperand){*given, *given};
}

StagedOperand stage_as(PreparedRoutine *prepared, const RoutineOperand *given, RoutineOperand used)
{
    used.dtype = DTYPE_FLOAT;
    return stage_exactly(prepared, given, used);
}

StagedOperand stage_exactly(PreparedRoutine *prepared, const RoutineOperand *given,
                            RoutineOperand used)
{
    StagedOperand stage = {*given, used};
    stage.is_copied = given->dtype != used.dtype || operand_count(given) != operand_count(&used) ||
                      !layout_strides_match(given, &used);
    if (stage.is_copied)
        stage.offset = session_reserve(prepared, element_bytes(used.dtype) * layout_span(&used));
    return stage;
}

StagedOperand stage_own_dtype(PreparedRoutine *prepared, const RoutineOperand *given, int innermost)
{
    RoutineOperand dense = layout_dense(given, innermost);
    return layout_strides_match(given, &dense) ? (StagedOperand){*given, dense}
                                               : stage_as(prepared, given, dense);
}

StagedOperand stage_floats(PreparedRoutine *prepared, const RoutineOperand *given)
{
    return !dtype_is_narrow(given->dtype) ? stage_in_place(given)
           : layout_is_dense(given)       ? stage_as(prepared, given, *given)
                                          : stage_as(prepared, given, layout_unrepeated(given));
}

StagedOperand stage_rows(PreparedRoutine *prepared, const RoutineOperand *given)
{
    return layout_is_given(given) ? stage_as(prepared, given, layout_dense(given, given->rank - 1))
                                  : stage_in_place(given);
}

StagedOperand stage_lines(PreparedRoutine *prepared, const RoutineOperand *given)
{
    int last = given->rank - 1;
    return given->sizes[last] == 1 || given->strides[last] == 1 ? stage_floats(prepared, given)
                                                                : stage_rows(prepared, given);
}

StagedOperand stage_channels_last(PreparedRoutine *prepared, const RoutineOperand *given)
{
    return stage_as(prepared, given, layout_dense(given, 1));
}

float *stage_address(const PreparedRoutine *prepared, const StagedOperand *stage,
                     void *const *buffers)
{
    if (stage->is_copied)
        return session_scratch(prepared, stage->offset);
    return layout_is_given(&stage->given) ? buffers[stage->given.buffer] : NULL;
}

float *stage_read(const PreparedRoutine *prepared, const StagedOperand *stage, void *const *buffers)
{
    float *address = stage_address(prepared, stage, buffers);
    if (!stage->is_copied)
        return address;
    if (operand_count(&stage->used) > operand_count(&stage->given))
        memset(address, 0, element_bytes(stage->used.dtype) * layout_span(&stage->used));
    Copy copy = copy_plan(&stage->used, &stage->given);
    copy_shared(prepared->session->micro, &copy, address, buffers[stage->given.buffer]);
    return address;
}

void stage_write(const PreparedRoutine *prepared, const StagedOperand *stage, void *const *buffers)
{
    if (!stage->is_copied)
        return;
    Copy copy = copy_plan(&stage->given, &stage->used);
    copy_shared(prepared->session->micro, &copy, buffers[stage->given.buffer],
                stage_address(prepared, stage, buffers));
}

bool session_read_operands(const PreparedRoutine *prepared, void *const *buffers,
                           const Epilogue *epilogue, Operands *at)
{
    const Algorithm *algorithm = prepared->algorithm;
    float *packed = NULL;
    if (algorithm->pack && !weight_find_packed(prepared, buffers, &packed))
        return false;
    *at = (Operands){stage_address(prepared, &prepared->result, buffers),
                     stage_read(prepared, &prepared->left, buffers),
                     packed ? packed : stage_read(prepared, &prepared->right, buffers),
                     stage_read(prepared, &prepared->values, buffers),
                     stage_read(prepared, &prepared->bias, buffers),
                     algorithm->runs_epilogue && !prepared->result.is_copied ? epilogue : NULL,
                     .buffers = buffers,
                     .has_packed_right = packed};
    return true;
}
