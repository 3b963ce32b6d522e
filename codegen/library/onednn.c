#include "codegen/library/onednn.h"

#include <dnnl_debug.h>

bool onednn_check(const LibrarySession *session, dnnl_status_t status, const char *action)
{
    return status == dnnl_success || diagnose(session->diagnostic, "oneDNN failed to %s: %s",
                                              action, dnnl_status2str(status));
}

StagedOperand onednn_stage(PreparedRoutine *prepared, const RoutineOperand *given,
                           RoutineOperand used)
{
    return (prepared->uses_tiles ? stage_exactly : stage_as)(prepared, given, used);
}

/* oneDNN's own limit on instructions, ONEDNN_MAX_CPU_ISA, holds for these too. */
static void choose_loops(LibrarySession *session)
{
    session->micro = &micro_128;
#ifdef __x86_64__
    unsigned isa = dnnl_get_effective_cpu_isa();
#define HAS(name) ((isa & dnnl_cpu_isa_##name) == dnnl_cpu_isa_##name)
    if (HAS(avx2))
        session->micro = HAS(avx512_core) || micro_512.is_emulated ? &micro_512 : &micro_256;
    session->multiplies_pairs = HAS(avx512_core_bf16) || session->micro->is_emulated;
    session->has_tiles = HAS(avx512_core_amx) || session->micro->is_emulated;
#endif
}

bool vendor_open(LibrarySession *session)
{
    Vendor *vendor = session->vendor = NEW(Vendor, 1);
    vendor->weights = (WeightStore){PTHREAD_MUTEX_INITIALIZER};
    session->weights = &vendor->weights;
    choose_loops(session);
    dnnl_status_t status = dnnl_engine_create(&vendor->engine, dnnl_cpu, 0);
    if (status == dnnl_success)
        status = dnnl_stream_create(&vendor->stream, vendor->engine, dnnl_stream_default_flags);
    return onednn_check(session, status, "start");
}

void vendor_close(LibrarySession *session)
{
    Vendor *vendor = session->vendor;
    FOR_EACH (memory, &vendor->memories)
        dnnl_memory_destroy(*memory);
    FOR_EACH (primitive, &vendor->primitives)
        dnnl_primitive_destroy(*primitive);
    FOR_EACH (descriptor, &vendor->descriptors)
        dnnl_primitive_desc_destroy(*descriptor);
    if (vendor->stream)
        dnnl_stream_destroy(vendor->stream);
    if (vendor->engine)
        dnnl_engine_destroy(vendor->engine);
    vec_free(&vendor->memories);
    vec_free(&vendor->primitives);
    vec_free(&vendor->descriptors);
    weights_clear(&vendor->weights);
    free(vendor);
}

const Algorithm *vendor_algorithm(const PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    if (routine->kind == ROUTINE_GROUPED_PRODUCT)
        return &onednn_grouped_product;
    if (routine->kind == ROUTINE_WEIGHT_GRADIENT)
        return &onednn_weight_gradient;
    if (routine->kind == ROUTINE_CONVOLUTION)
        return &onednn_convolution;
    /* sgemm is as quick as a primitive, and needs none made for each size and number of threads. */
    return routine->result.rank == 2 && (routine->is_packed || prepared->uses_tiles)
               ? &onednn_matrix_product
               : &onednn_product;
}

bool vendor_formats_match(const void *a, const void *b)
{
    return dnnl_memory_desc_equal(a, b);
}
