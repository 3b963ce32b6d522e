/* The caches' records in a trace. */
#include "analysis/logs/cache_reader.h"
#include "ir/text/json.h"

/* A payload is mostly the parts of its key, so only the member that is asked for is parsed. A quote
 * within a string is escaped, so the name cannot be met there. */
static cJSON *parse_member(const TraceRecord *record, const char *name)
{
    const char *label = context_printf(record->context, "\"%s\": ", name);
    const char *at = strstr(record->payload.start, label);
    Slice rest = slice_between(at ? at + strlen(label) : slice_end(record->payload),
                               slice_end(record->payload));
    return cJSON_ParseWithLength(rest.start, rest.length);
}

static const char *text_member(const TraceRecord *record, const char *name)
{
    cJSON *item = parse_member(record, name);
    const char *text =
        cJSON_IsString(item) ? text_keep(record->context, slice_of(item->valuestring)) : NULL;
    cJSON_Delete(item);
    return text;
}

static double sane_seconds(double seconds)
{
    return seconds > 0 && seconds < 1e9 ? seconds : 0;
}

static double seconds_member(const TraceRecord *record, const char *name, double unit)
{
    cJSON *item = parse_member(record, name);
    double seconds = sane_seconds(cJSON_GetNumberValue(item) * unit);
    cJSON_Delete(item);
    return seconds;
}

static void read_parts(CacheReader *reader, const TraceRecord *record, const char *key)
{
    KeyListing listing = {0};
    if (record->is_cut || !key_listing_begin(reader, &listing, key))
        return;
    cJSON *lines = parse_member(record, "components");
    JSON_FOR_EACH (line, lines) {
        if (cJSON_IsString(line))
            key_listing_take(reader, &listing, slice_of(line->valuestring));
    }
    key_listing_end(reader, &listing);
    cJSON_Delete(lines);
}

/* Up to 2.5 every record is named ..._hash, and in 2.4 nothing says how the lookup went. */
static LookupResult result_of(const TraceRecord *record)
{
    static const char *const names[] = {"hit", "miss", "bypass"};
    const char *name = strrchr(record->kind, '_') + 1;
    if (strcmp(name, "hash") == 0)
        name = text_member(record, "cache_state");
    for (int i = 0; name && i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return (LookupResult)i;
    }
    return LOOKUP_UNKNOWN;
}

static CachedCompile *add_lookup(CacheReader *reader, const TraceRecord *record, CacheLookup lookup)
{
    CachedCompile *compile = cache_add_lookup(reader, record->writer, record->id, lookup);
    if (compile)
        compile->is_traced = true;
    return compile;
}

static CacheLookup read_lookup(CacheReader *reader, const TraceRecord *record, CachedWork work)
{
    CacheLookup lookup = {work, result_of(record), text_member(record, "key"),
                          .time = record->time};
    if (lookup.result == LOOKUP_BYPASS) {
        const char *reason = text_member(record, "cache_bypass_reason");
        lookup.reason = reason ? reason : context_string(record->context, "");
    }
    const char *status =
        lookup.result == LOOKUP_MISS ? text_member(record, "cache_status_detailed") : NULL;
    lookup.failed_guard = status && strcmp(status, "guard_miss") == 0;
    lookup.guard = lookup.failed_guard ? text_member(record, "cache_status_guard_expr") : NULL;
    read_parts(reader, record, lookup.key);
    return lookup;
}

static void read_fx_lookup(void *state, const TraceRecord *record)
{
    static const char direction[] = "fx_kwargs[is_backward]: ";
    const char *backward = strstr(record->payload.start, direction);
    CacheLookup lookup = read_lookup(state, record,
                                     !backward                            ? CACHED_GRAPH
                                     : backward[strlen(direction)] == 'T' ? CACHED_BACKWARD
                                                                          : CACHED_FORWARD);
    lookup.seconds = seconds_member(
        record, lookup.result == LOOKUP_HIT ? "time_saved_ns" : "time_taken_ns", 1e-9);
    CachedCompile *compile = add_lookup(state, record, lookup);
    if (compile && lookup.work == CACHED_FORWARD)
        compile->is_training |= strstr(backward, "fx_kwargs[is_inference]: False") != NULL;
}

static void read_autograd_lookup(void *state, const TraceRecord *record)
{
    CachedCompile *compile = add_lookup(state, record, read_lookup(state, record, CACHED_AUTOGRAD));
    CacheLookup *lookup = compile ? &vec_last(&compile->lookups) : NULL;
    if (!lookup || lookup->result != LOOKUP_HIT)
        return;
    double seconds = seconds_member(record, "time_saved_ms", 1e-3);
    for (const CacheLookup *part = lookup;
         part > compile->lookups.items && part[-1].work != CACHED_AUTOGRAD &&
         part[-1].result == LOOKUP_HIT;
         part--)
        seconds -= part[-1].seconds;
    lookup->seconds = MAX(seconds, 0);
}

static void read_pickle_failure(void *state, const TraceRecord *record)
{
    const char *error = text_member(record, "error");
    cache_add_loss(state, record->writer, record->id, CACHED_AUTOGRAD,
                   context_printf(record->context, "unable to serialize: %s", error ? error : ""));
}

/* Ids start again after torch.compiler.reset(). */
static void read_start(void *state, const TraceRecord *record)
{
    cache_forget_id(state, record->writer, record->id);
}

static bool has_setting(const TraceRecord *record, const char *config, const char *entry)
{
    return strstr(trace_text(record->body, config).start, entry);
}

/* A cache that is off logs nothing, so the settings have to tell. */
static void add_unlogged(CacheReader *reader, const TraceRecord *record, bool inductor_ran)
{
    const CachedCompile *compile = cache_find_compile(reader, record->writer, record->id);
    bool has_ended = compile && compile->has_ended, asked_fx = false, asked_autograd = has_ended;
    for (int i = compile ? compile->timed : 0; compile && i < compile->lookups.count; i++)
        *(compile->lookups.items[i].work == CACHED_AUTOGRAD ? &asked_autograd : &asked_fx) = true;
    if ((asked_fx && asked_autograd) || (!inductor_ran && !asked_fx))
        return;
    bool are_off = has_setting(record, "compiler_config", "\"force_disable_caches\": true") ||
                   has_setting(record, "inductor_config", "\"force_disable_caches\": true");
    const char *autograd = are_off ? CACHES_DISABLED : AUTOGRAD_CACHE_DISABLED;
    const char *fx = are_off ? CACHES_DISABLED : FX_CACHE_DISABLED;
    if (!asked_autograd &&
        (are_off || has_setting(record, "functorch_config", "\"enable_autograd_cache\": false")))
        add_lookup(reader, record,
                   (CacheLookup){CACHED_AUTOGRAD, LOOKUP_BYPASS,
                                 .reason = context_string(record->context, autograd)});
    if (!asked_fx &&
        (are_off || has_setting(record, "inductor_config", "\"fx_graph_cache\": false")))
        add_lookup(reader, record,
                   (CacheLookup){CACHED_GRAPH, LOOKUP_BYPASS,
                                 .reason = context_string(record->context, fx)});
}

static double metric(const TraceRecord *record, const char *name)
{
    return sane_seconds(cJSON_GetNumberValue(json_member(record->body, name)));
}

static void read_metrics(void *state, const TraceRecord *record)
{
    double inductor = metric(record, "inductor_compile_time_s");
    if (!record->id)
        return;
    add_unlogged(state, record, inductor > 0);
    CachedCompile *compile = cache_find_compile(state, record->writer, record->id);
    if (!compile)
        return;
    for (int i = compile->timed; i < compile->lookups.count; i++) {
        LookupResult *result = &compile->lookups.items[i].result;
        if (*result == LOOKUP_UNKNOWN)
            *result = metric(record, "code_gen_time_s") > 0 ? LOOKUP_MISS : LOOKUP_HIT;
    }
    cache_time_lookups(compile, metric(record, "backend_compile_time_s"), inductor);
    if (!compile->has_ended)
        compile->frame = text_keep(record->context, trace_text(record->body, "co_name"));
    compile->has_ended = true;
    /* It may well be a failure that kept the backward graph from compiling. */
    compile->is_training &= !trace_text(record->body, "fail_type").length;
}

const TraceHandler cache_trace_handlers[] = {
    {"dynamo_start", read_start},
    {"fx_graph_cache_hit", read_fx_lookup},
    {"fx_graph_cache_miss", read_fx_lookup},
    {"fx_graph_cache_bypass", read_fx_lookup},
    {"fx_graph_cache_hash", read_fx_lookup},
    {"aotautograd_cache_hit", read_autograd_lookup},
    {"aotautograd_cache_miss", read_autograd_lookup},
    {"aotautograd_cache_bypass", read_autograd_lookup},
    {"aotautograd_cache_hash", read_autograd_lookup},
    {"aotautograd_cache_pickle_failure", read_pickle_failure},
    {"compilation_metrics", read_metrics},
    {"bwd_compilation_metrics", read_metrics},
    {0}};
