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

size_t session_reserve(PreparedRoutine *prepared, size_t size)
{
    size_t offset = prepared->scratch_size;
    prepared->scratch_size += align(size);
    return offset;
}

float *session_scratch(const PreparedRoutine *prepared, size_t offset)
{
    return (float *)(prepared->session->scratch + offset);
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
    StagedOperand stage = {*given, used};
    stage.is_copied = given->dtype != used.dtype || operand_count(given) != operand_count(&used) ||
                      !layout_strides_match(given, &used);
    if (stage.is_copied)
        stage.offset = session_reserve(prepared, sizeof(float) * layout_span(&used));
    return stage;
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

/* How many zeros come before the image. */
static int64_t count_zeros(const Routine *routine, int axis)
{
    return MAX(routine_margin(routine, axis, false), 0);
}

StagedOperand stage_padded(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    RoutineOperand padded = routine->left;
    for (int i = 0; i < padded.rank - 2; i++) {
        int64_t size = padded.sizes[2 + i];
        padded.sizes[2 + i] =
            count_zeros(routine, i) +
            (routine->is_transposed ? MAX((size - 1) * routine->stride[i] + 1,
                                          routine->padding_before[i] + routine->result.sizes[2 + i])
                                    : size + routine->padding_after[i]);
    }
    StagedOperand stage = stage_as(prepared, &routine->left, layout_dense(&padded, 1));
    for (int i = 2; i < padded.rank; i++)
        stage.start += count_zeros(routine, i - 2) * stage.used.strides[i];
    stage.gaps = routine->is_transposed ? routine->stride : NULL;
    return stage;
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
        memset(address, 0, sizeof(float) * layout_span(&stage->used));
    RoutineOperand spread = stage->used;
    for (int i = 2; stage->gaps && i < spread.rank; i++)
        spread.strides[i] *= stage->gaps[i - 2];
    Copy copy = copy_plan(&spread, &stage->given);
    copy_shared(prepared->session->micro, &copy, address + stage->start,
                buffers[stage->given.buffer]);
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
