#include "codegen/library/session.h"

#include <dnnl_debug.h>
#include <string.h>

enum { ALIGNMENT = 64 };

static size_t align(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

void *session_allocate(size_t size, Diagnostic *diagnostic)
{
    void *block = aligned_alloc(ALIGNMENT, align(size));
    if (!block)
        diagnose(diagnostic, "out of memory: a library routine needs %zu bytes", size);
    return block;
}

bool session_check(dnnl_status_t status, const char *action, Diagnostic *diagnostic)
{
    return status == dnnl_success ||
           diagnose(diagnostic, "oneDNN failed to %s: %s", action, dnnl_status2str(status));
}

size_t session_reserve(PreparedRoutine *prepared, size_t size)
{
    size_t offset = prepared->scratch_size;
    prepared->scratch_size += align(size);
    return offset;
}

Stage stage_in_place(const RoutineOperand *given)
{
    return (Stage){*given, *given};
}

Stage stage_as(PreparedRoutine *prepared, const RoutineOperand *given, RoutineOperand used)
{
    Stage stage = {*given, used};
    stage.is_copied =
        layout_count(given) != layout_count(&used) || !layout_strides_match(given, &used);
    if (stage.is_copied)
        stage.offset = session_reserve(prepared, sizeof(float) * layout_span(&used));
    return stage;
}

Stage stage_rows(PreparedRoutine *prepared, const RoutineOperand *given)
{
    return layout_is_given(given) ? stage_as(prepared, given, layout_dense(given, given->rank - 1))
                                  : stage_in_place(given);
}

float *stage_address(const PreparedRoutine *prepared, const Stage *stage, void *const *buffers)
{
    if (stage->is_copied)
        return (float *)(prepared->session->scratch + stage->offset);
    return layout_is_given(&stage->given) ? buffers[stage->given.buffer] : NULL;
}

float *stage_read(const PreparedRoutine *prepared, const Stage *stage, void *const *buffers)
{
    float *address = stage_address(prepared, stage, buffers);
    if (!stage->is_copied)
        return address;
    if (layout_count(&stage->used) > layout_count(&stage->given))
        memset(address, 0, sizeof(float) * layout_span(&stage->used));
    layout_copy(&stage->used, address, &stage->given, buffers[stage->given.buffer]);
    return address;
}

void stage_write(const PreparedRoutine *prepared, const Stage *stage, void *const *buffers)
{
    if (stage->is_copied)
        layout_copy(&stage->given, buffers[stage->given.buffer], &stage->used,
                    stage_address(prepared, stage, buffers));
}
