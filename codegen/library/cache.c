/* A routine's bytes are its key. So the key is filled in field by field, which leaves the padding
 * between them zero. */
#include "codegen/library/cache.h"

#include <string.h>

#include "codegen/library/layout.h"

static void fill_operand(RoutineOperand *key, const RoutineOperand *operand)
{
    if (!layout_is_given(operand))
        return;
    key->dtype = operand->dtype;
    key->buffer = operand->buffer;
    key->rank = operand->rank;
    for (int i = 0; i < operand->rank; i++) {
        key->sizes[i] = operand->sizes[i];
        key->strides[i] = operand->sizes[i] > 1 ? operand->strides[i] : 0;
    }
}

static void fill_key(Routine *key, const Routine *routine)
{
    memset(key, 0, sizeof *key);
    key->kind = routine->kind;
    for (int role = 0; role < OPERAND_COUNT; role++)
        fill_operand(routine_operand(key, role), routine_operand(routine, role));
    key->split_block = routine->split_block;
    key->is_packed = routine->is_packed;
    for (int i = 0; i < SPATIAL_LIMIT; i++) {
        key->stride[i] = routine->stride[i];
        key->dilation[i] = routine->dilation[i];
        key->padding_before[i] = routine->padding_before[i];
        key->padding_after[i] = routine->padding_after[i];
    }
    key->groups = routine->groups;
    key->is_transposed = routine->is_transposed;
    key->scale = routine->scale;
    key->is_causal = routine->is_causal;
    key->is_plain = routine->is_plain;
    key->activation = routine->activation;
    key->allows_tf32 = routine->allows_tf32;
    key->tactics.method = routine->tactics.method;
    key->tactics.width = routine->tactics.width;
    key->tactics.depth = routine->tactics.depth;
    key->tactics.shares_columns = routine->tactics.shares_columns;
}

PreparedRoutine *cache_prepare(Map *cache, Preparer *prepare, LibrarySession *session,
                               const Routine *routine)
{
    Routine key;
    fill_key(&key, routine);
    const MapEntry *known = map_find(cache, &key, sizeof key);
    if (known)
        return (PreparedRoutine *)known->pointer;
    PreparedRoutine *prepared = prepare(session, &key);
    if (prepared)
        map_insert(cache, &key, sizeof key)->pointer = prepared;
    return prepared;
}
