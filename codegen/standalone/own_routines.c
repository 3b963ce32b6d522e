#include "codegen/standalone/own_routines.h"

#include "codegen/library/vendor.h"
#include "codegen/standalone/cpu.h"

static WeightStore store = {PTHREAD_MUTEX_INITIALIZER, .are_mapped = true};
static int holds;

void packed_weights_hold(void)
{
    pthread_mutex_lock(&store.lock);
    holds++;
    pthread_mutex_unlock(&store.lock);
}

void packed_weights_release(void)
{
    pthread_mutex_lock(&store.lock);
    if (--holds == 0)
        weights_clear(&store);
    pthread_mutex_unlock(&store.lock);
}

bool vendor_open(LibrarySession *session)
{
    session->weights = &store;
    session->micro = &micro_128;
#ifdef __x86_64__
    if (cpu_level() >= 3)
        session->micro = cpu_level() == 3 ? &micro_256 : &micro_512;
    session->multiplies_pairs = cpu_multiplies_pairs();
#endif
    return true;
}

void vendor_close(LibrarySession *session)
{
    (void)session;
}

const Algorithm *vendor_algorithm(const PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    if (routine->kind == ROUTINE_GROUPED_PRODUCT)
        return &grouped_product;
    if (routine->kind == ROUTINE_PRODUCT)
        return operand_is_shared(&routine->right) ? &direct_product : &batched_product;
    if (routine->kind == ROUTINE_WEIGHT_GRADIENT)
        return &tapped_weight_gradient;
    return routine_allows(routine, METHOD_DEPTHWISE) ? &depthwise_convolution : &direct_convolution;
}

bool vendor_formats_match(const void *a, const void *b)
{
    return a == b;
}
