/* What the routines that go to oneDNN share. */
#pragma once

#include <dnnl.h>

#include "codegen/library/vendor.h"

typedef struct Vendor {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    WeightStore weights;

    /* To be freed with the session. */
    VEC(dnnl_primitive_desc_t) descriptors;
    VEC(dnnl_primitive_t) primitives;
    VEC(dnnl_memory_t) memories;
} Vendor;

extern const Algorithm onednn_product, onednn_matrix_product, onednn_grouped_product,
    onednn_convolution, onednn_weight_gradient;

bool onednn_check(const LibrarySession *session, dnnl_status_t status, const char *action);
/* As stage_as, but that for AMX it keeps its dtype. */
StagedOperand onednn_stage(PreparedRoutine *prepared, const RoutineOperand *given,
                           RoutineOperand used);
