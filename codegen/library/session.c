#include "codegen/library/session.h"

#include <dnnl_debug.h>
#include <omp.h>
#include <string.h>

enum { ALIGNMENT = 64, BLOCK_SIZE = 64 << 20 };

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

/* Many weights share a block, so that small ones get large pages too. */
void *session_keep(LibrarySession *session, size_t size)
{
    size = align(size);
    if (size > session->spare_size) {
        size_t block_size = MAX(size, BLOCK_SIZE);
        char *block = session_allocate(session, block_size);
        if (!block)
            return NULL;
        vec_push(&session->blocks, block);
        session->spare = block;
        session->spare_size = block_size;
    }
    session->spare += size;
    session->spare_size -= size;
    return session->spare - size;
}

bool session_check(const LibrarySession *session, dnnl_status_t status, const char *action)
{
    return status == dnnl_success || diagnose(session->diagnostic, "oneDNN failed to %s: %s",
                                              action, dnnl_status2str(status));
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
    return MIN(session->thread_count, omp_get_max_threads());
}

void session_share(void (*work)(const PreparedRoutine *, const Operands *),
                   const PreparedRoutine *prepared, const Operands *at, bool threads_pay)
{
    int threads = session_count_threads(prepared->session);
    if (threads_pay && threads > 1) {
#pragma omp parallel num_threads(threads)
        work(prepared, at);
    } else {
        work(prepared, at);
    }
}

StagedOperand stage_in_place(const RoutineOperand *given)
{
    return (StagedOperand){*given, *given};
}

StagedOperand stage_as(PreparedRoutine *prepared, const RoutineOperand *given, RoutineOperand used)
{
    StagedOperand stage = {*given, used};
    stage.is_copied =
        operand_count(given) != operand_count(&used) || !layout_strides_match(given, &used);
    if (stage.is_copied)
        stage.offset = session_reserve(prepared, sizeof(float) * layout_span(&used));
    return stage;
}

StagedOperand stage_rows(PreparedRoutine *prepared, const RoutineOperand *given)
{
    return layout_is_given(given) ? stage_as(prepared, given, layout_dense(given, given->rank - 1))
                                  : stage_in_place(given);
}

StagedOperand stage_lines(PreparedRoutine *prepared, const RoutineOperand *given)
{
    int last = given->rank - 1;
    return given->sizes[last] == 1 || given->strides[last] == 1 ? stage_in_place(given)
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
        memset(address, 0, sizeof(float) * layout_span(&stage->used));
    layout_copy(&stage->used, address + stage->start, &stage->given, buffers[stage->given.buffer]);
    return address;
}

void stage_write(const PreparedRoutine *prepared, const StagedOperand *stage, void *const *buffers)
{
    if (stage->is_copied)
        layout_copy(&stage->given, buffers[stage->given.buffer], &stage->used,
                    stage_address(prepared, stage, buffers));
}
