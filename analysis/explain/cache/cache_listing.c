/* Every lookup of a log: summed up, as a table, and in JSON. */
#include "analysis/explain/cache/cache_findings.h"
#include "ir/text/json.h"

static const char *const result_names[] = {"hit", "miss", "bypass", "unknown"};

CacheTally cache_tally_of(const Log *log, LookupResult result)
{
    CacheTally tally = {0};
    FrameIndex frames = frame_index_of(log);
    FOR_EACH (compile, &log->cache->compiles) {
        FOR_EACH (lookup, &compile->lookups) {
            if ((lookup->reason ? LOOKUP_BYPASS : lookup->result) == result)
                cache_tally_add(&tally, compile, cache_function(&frames, compile), lookup);
        }
    }
    frame_index_free(&frames);
    return tally;
}

static void count_results(const Log *log, bool of_autograd, Buffer *out)
{
    static const char *const plurals[] = {"hits", "misses", "bypasses", "unknown"};
    int counts[COUNT_OF(plurals)] = {0}, told = 0;
    FOR_EACH (compile, &log->cache->compiles) {
        FOR_EACH (lookup, &compile->lookups)
            counts[lookup->result] += (lookup->work == CACHED_AUTOGRAD) == of_autograd;
    }
    for (int i = 0; i < COUNT_OF(counts); i++) {
        if (counts[i] && !told)
            buffer_puts(out, of_autograd ? "AOTAutograd's cache: " : "FX graph cache: ");
        if (counts[i])
            buffer_printf(out, "%s%d %s", told++ ? ", " : "", counts[i],
                          counts[i] == 1 ? result_names[i] : plurals[i]);
    }
    buffer_puts(out, told ? ". " : "");
}

static void print_silence(const Log *log, Screen *screen)
{
    if (log_has_channel(log, "trace"))
        screen_paragraph(
            screen, 0, STYLE_PLAIN,
            "%s records no lookup in the caches: nothing got as far as Inductor, the "
            "one backend that has them, or this PyTorch had them off without saying so.",
            log->name);
    else
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "%s cannot show what the caches did. Run again with TORCH_TRACE, or as "
                         "irwhy cache -- python your_script.py",
                         log->name);
}

void cache_print_summary(const Log *log, Screen *screen)
{
    if (!log->cache->compiles.count) {
        print_silence(log, screen);
        return;
    }
    Buffer text = {0};
    count_results(log, true, &text);
    count_results(log, false, &text);
    CacheTally hits = cache_tally_of(log, LOOKUP_HIT);
    double saved = cache_tally_total(&hits).seconds;
    if (saved > 0)
        buffer_printf(&text, "The hits saved %s. ", words_seconds(log->context, saved));
    screen_paragraph(screen, 0, STYLE_BOLD, "%.*s", (int)text.length - 1, buffer_text(&text));
    cache_tally_free(&hits);
    buffer_free(&text);
}

/* NULL if there is only one. */
static const char *process_of(const Log *log, const CachedCompile *compile)
{
    if (!log->cache->has_processes)
        return NULL;
    const char *name = writers_name_one(&log->writers, log->context, compile->writer);
    return name ? name
                : context_printf(log->context, "process %d",
                                 log->writers.all.items[compile->writer].id);
}

/* "missed: AOTAutograd 0.87 s, forward 0.22 s". A graph that was split has several of each. */
static void print_result(Context *context, const CachedCompile *compile, LookupResult result,
                         const char **separator, Buffer *out)
{
    static const char *const works[] = {"AOTAutograd", "forward", "backward", "FX graph"};
    static const char *const verbs[] = {"hit", "missed", "bypassed", "asked"};
    int counts[COUNT_OF(works)] = {0}, told = 0;
    double seconds[COUNT_OF(works)] = {0}, total = 0;
    FOR_EACH (lookup, &compile->lookups) {
        if (lookup->result == result) {
            counts[lookup->work]++;
            seconds[lookup->work] += lookup->seconds;
            total += lookup->seconds;
        }
    }
    for (int work = 0; work < COUNT_OF(works); work++) {
        if (!counts[work])
            continue;
        if (!told++)
            buffer_printf(out, "%s%s%s: ", *separator, verbs[result],
                          result == LOOKUP_HIT && total > 0 ? ", saving" : "");
        buffer_printf(out, told > 1 ? ", %s" : "%s", works[work]);
        if (counts[work] > 1)
            buffer_printf(out, " (%d)", counts[work]);
        if (seconds[work] > 0)
            buffer_printf(out, " %s", words_seconds(context, seconds[work]));
        *separator = "; ";
    }
}

static void print_compile(const Log *log, const FrameIndex *frames, const CachedCompile *compile,
                          Screen *screen)
{
    const char *process = process_of(log, compile), *separator = "  ";
    Buffer text = {0};
    buffer_puts(&text, cache_function(frames, compile));
    if (compile->id)
        buffer_printf(&text, " [%s]", compile->id);
    if (process)
        buffer_printf(&text, " of %s", process);
    for (int result = LOOKUP_UNKNOWN; result >= LOOKUP_HIT; result--)
        print_result(log->context, compile, (LookupResult)result, &separator, &text);
    screen_hanging(screen, 4, STYLE_PLAIN, buffer_text(&text));
    buffer_free(&text);
}

void cache_print_lookups(const void *analysis, int room, Screen *screen)
{
    const Log *log = analysis;
    FrameIndex frames = frame_index_of(log);
    int left = log->cache->compiles.count;
    FOR_EACH (compile, &log->cache->compiles) {
        size_t mark = screen->text.length;
        print_compile(log, &frames, compile, screen);
        if (room != ROOM_FOR_ALL && screen_height(screen) + (left > 1) > room) {
            buffer_truncate(&screen->text, mark);
            screen_paragraph(screen, 0, STYLE_DIM, "--all shows %s.",
                             words_count(log->context, left, "more compilation"));
            break;
        }
        left--;
    }
    frame_index_free(&frames);
}

void cache_add_lookups(const Log *log, cJSON *answer)
{
    static const char *const graphs[] = {NULL, "forward", "backward", NULL};
    cJSON *list = cJSON_AddArrayToObject(answer, "lookups");
    FrameIndex frames = frame_index_of(log);
    FOR_EACH (compile, &log->cache->compiles) {
        FOR_EACH (lookup, &compile->lookups) {
            cJSON *item = json_append_object(list);
            json_add_text(item, "id", compile->id);
            json_add_text(item, "function", cache_function(&frames, compile));
            json_add_text(item, "process", process_of(log, compile));
            json_add_text(item, "cache",
                          lookup->work == CACHED_AUTOGRAD ? "aot-autograd" : "fx-graph");
            json_add_text(item, "graph", graphs[lookup->work]);
            json_add_text(item, "result", result_names[lookup->result]);
            json_add_text(item, "key", lookup->key);
            json_add_text(item, "reason", lookup->reason);
            json_add_text(item, "guard", lookup->guard);
            cJSON_AddItemToObject(item, "seconds",
                                  lookup->seconds > 0 ? cJSON_CreateNumber(lookup->seconds)
                                                      : cJSON_CreateNull());
        }
    }
    frame_index_free(&frames);
}
