#include "cli/bench/peers.h"

#include <math.h>

#include "cli/bench/cases.h"
#include "ir/text/json.h"

#define TIME_SUFFIX "_ms"

static void forget(PeerTimings *timings, const char *workload)
{
    int kept = 0;
    FOR_EACH (timing, timings) {
        if (timing->workload != workload)
            timings->items[kept++] = *timing;
    }
    timings->count = kept;
}

/* Gives the key of a time that is no time, or NULL. */
static const char *add_record(Context *context, const cJSON *record, PeerTimings *timings)
{
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItem(record, "name"));
    if (!name)
        return NULL;
    name = context_string(context, name);
    forget(timings, name);
    for (const cJSON *item = record->child; item; item = item->next) {
        if (!path_ends_with(item->string, TIME_SUFFIX) || cJSON_IsNull(item))
            continue;
        if (!cJSON_IsNumber(item) || item->valuedouble <= 0 || !isfinite(item->valuedouble))
            return context_string(context, item->string);
        size_t length = strlen(item->string) - strlen(TIME_SUFFIX);
        vec_push(timings, (PeerTiming){name, context_intern(context, item->string, length),
                                       item->valuedouble});
    }
    return NULL;
}

bool peers_read(Context *context, const Source *source, PeerTimings *timings,
                Diagnostic *diagnostic)
{
    for (const char *at = source->text; *(at += strspn(at, " \t\r\n")); at += strcspn(at, "\r\n")) {
        if (at[0] != '{' || at[1 + strspn(at + 1, " \t\r\n")] != '"')
            continue;
        const char *end = at;
        size_t left = source->length - (size_t)(at - source->text);
        cJSON *record = cJSON_ParseWithLengthOpts(at, left, &end, false);
        if (!record && strncmp(at, "{\"name\"", strlen("{\"name\"")) == 0)
            return diagnose_at(diagnostic, source_position(source, at),
                               "this record is cut short, or is not valid JSON");
        const char *bad_key = record ? add_record(context, record, timings) : NULL;
        cJSON_Delete(record);
        if (bad_key)
            return diagnose_at(diagnostic, source_position(source, at),
                               "%s must be a number above zero", bad_key);
    }
    return timings->count ||
           diagnose_at(diagnostic, (Position){source},
                       "there are no timings here: a line of them is "
                       "{\"name\": \"bert\", \"eager_ms\": 179, \"inductor_ms\": 159}");
}

bool peers_check_name(const PeerTimings *timings, const char *peer, Diagnostic *diagnostic)
{
    StringList names = {0};
    bool found = strcmp(peer, PEER_FASTEST) == 0;
    vec_push(&names, PEER_FASTEST);
    FOR_EACH (timing, timings) {
        bool is_new = true;
        FOR_EACH (name, &names)
            is_new &= *name != timing->peer;
        if (is_new)
            vec_push(&names, timing->peer);
        found |= strcmp(peer, timing->peer) == 0;
    }
    if (!found)
        diagnose_unknown(diagnostic, "peer", peer, &names);
    vec_free(&names);
    return found;
}

static const PeerTiming *find(const PeerTimings *timings, const char *workload, size_t length,
                              const char *peer)
{
    const PeerTiming *best = NULL;
    FOR_EACH (timing, timings) {
        if (strncmp(timing->workload, workload, length) == 0 && !timing->workload[length] &&
            (strcmp(peer, PEER_FASTEST) == 0 || strcmp(peer, timing->peer) == 0) &&
            (!best || timing->ms < best->ms))
            best = timing;
    }
    return best;
}

const PeerTiming *peers_find(const PeerTimings *timings, const char *workload, const char *peer)
{
    const PeerTiming *own = find(timings, workload, strlen(workload), peer);
    return own || !path_ends_with(workload, "-fx")
               ? own
               : find(timings, workload, strlen(workload) - strlen("-fx"), peer);
}
