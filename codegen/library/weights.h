/* Packed weights. One that never changes is packed at its first use, once for each form needed. */
#pragma once

#include <pthread.h>

#include "codegen/loops/routine.h"
#include "ir/map.h"

/* Several sessions may share it, and it may outlast them. All but the lock start as zero. */
typedef struct {
    pthread_mutex_t lock;
    /* The weights are pages of a file, which are let go once they are packed. */
    bool are_mapped;

    Map forms; /* from an address to its list of PackedWeights */
    VEC(void *) blocks;
    char *spare; /* of the newest of those */
    size_t spare_size;
} WeightStore;

/* The routine's weight, as its algorithm packs it. */
float *weight_packed(const PreparedRoutine *prepared, void *const *buffers);
/* It may be used again. */
void weights_clear(WeightStore *store);
