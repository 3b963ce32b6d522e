#include "codegen/launch/replays.h"

enum { WORTHWHILE_RUNS = 8 }; /* below which a capture is taken to have cost more than it saved */

static void spell_key(Buffer *key, const LaunchPlan *plan, const void *block)
{
    buffer_truncate(key, 0);
    buffer_append(key, &plan->gpu_serial, sizeof plan->gpu_serial);
    buffer_append(key, &block, sizeof block);
    FOR_EACH (number, &plan->fitted)
        buffer_append(key, number, sizeof *number);
    FOR_EACH (slot, &plan->slots) {
        if (slot->kind != SLOT_WORKSPACE)
            buffer_append(key, &slot->twin, sizeof slot->twin);
    }
}

Replay *replays_find(Replays *replays, Gpu *gpu, LaunchPlan *plan, const void *block)
{
    Buffer *key = &replays->key;
    Replay *found = NULL, *oldest = replays->kept;
    if (!plan->gpu_serial)
        plan->gpu_serial = ++replays->serials;
    spell_key(key, plan, block);
    for (Replay *each = replays->kept; !found && each < replays->kept + REPLAY_LIMIT; each++) {
        if (each->key.length == key->length && !memcmp(each->key.data, key->data, key->length))
            found = each;
        oldest = each->last_use < oldest->last_use ? each : oldest;
    }
    if (!found) {
        replays->patience += oldest->graph && oldest->runs < replays->patience + WORTHWHILE_RUNS;
        gpu->drop_replay(gpu, oldest->graph);
        Buffer spare = oldest->key;
        found = oldest;
        *found = (Replay){*key};
        *key = spare;
    }
    found->last_use = ++replays->lookups;
    return found;
}

void replays_free(Replays *replays, Gpu *gpu)
{
    for (Replay *each = replays->kept; each < replays->kept + REPLAY_LIMIT; each++) {
        gpu->drop_replay(gpu, each->graph);
        buffer_free(&each->key);
    }
    buffer_free(&replays->key);
    *replays = (Replays){.serials = replays->serials};
}
