#include "analysis/logs/frame_index.h"

#include "analysis/logs/frame_names.h"

/* "3" of 3/1 */
static const char *stem_of(Context *context, const char *id)
{
    const char *slash = strrchr(id, '/');
    return context_intern(context, id, slash ? (size_t)(slash - id) : strlen(id));
}

static void add_process(FrameIndex *index, const Log *home)
{
    FOR_EACH (writer, &home->members)
        map_insert(&index->homes, writer, sizeof *writer)->pointer = home;
    FOR_EACH (plan, &home->run.plans) {
        if (!plan->id || !plan->user_function)
            continue;
        const void *key[] = {home, stem_of(home->context, plan->id)};
        map_insert(&index->plans, (const void *)key, sizeof key)->pointer = plan;
    }
}

FrameIndex frame_index_of(const Log *log)
{
    FrameIndex index = {log};
    add_process(&index, log);
    FOR_EACH (other, &log->others)
        add_process(&index, other);
    return index;
}

const Plan *frame_index_find(const FrameIndex *index, int writer, const char *id)
{
    if (!id)
        return NULL;
    const MapEntry *home = map_find(&index->homes, &writer, sizeof writer);
    const void *key[] = {home ? home->pointer : index->log, stem_of(index->log->context, id)};
    const MapEntry *plan = map_find(&index->plans, (const void *)key, sizeof key);
    return plan ? plan->pointer : NULL;
}

const char *frame_index_function(const FrameIndex *index, int writer, const char *id,
                                 const char *frame)
{
    Context *context = index->log->context;
    const Plan *plan = frame_index_find(index, writer, id);
    /* Ids start again after torch.compiler.reset(), so the plan may be a later function's. */
    if (plan && (!frame || frame == plan->function))
        return plan->user_function;
    if (frame)
        return frame_user_function(context, frame, &(int){0});
    return id ? context_printf(context, "frame %s", stem_of(context, id))
              : context_string(context, "an unnamed graph");
}

void frame_index_free(FrameIndex *index)
{
    map_free(&index->homes);
    map_free(&index->plans);
}
