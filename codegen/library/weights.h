/* Packed weights.
 *
 * One that never changes may be packed at its first use and kept, once for each form needed. That
 * spares a few hundredths of a product's time, which is not worth holding a large model twice. So
 * only a few are kept, unless the pages that they came from can be let go. */
#pragma once

#include <pthread.h>

#include "codegen/loops/routine.h"
#include "ir/map.h"

/* Several sessions may share it, and it may outlast them. All but the lock start as zero. */
typedef struct {
    pthread_mutex_t lock;
    /* The weights are pages of a file, which are let go once they are packed. */
    bool are_mapped;

    Map forms;   /* from an address to its list of PackedWeights */
    Map adopted; /* from an address to whether its bytes have been given up */
    VEC(void *) blocks;
    char *spare;                    /* of the newest of those */
    size_t spare_size, copied_size; /* the last is of those that are held twice */
} WeightStore;

/* Finds the routine's weight as its algorithm packs it, or NULL if it is to pack that as it goes.
 */
bool weight_find_packed(const PreparedRoutine *prepared, void *const *buffers, float **packed);
void weights_adopt(LibrarySession *session, void *weight);
/* It may be used again. */
void weights_clear(WeightStore *store);
