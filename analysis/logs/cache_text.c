/* The caches' lines in TORCH_LOGS text, and the warnings that they print unasked. */
#include "analysis/logs/cache_reader.h"

typedef struct CacheMessage {
    const char *start;
    void (*read)(CacheReader *reader, const LogLine *line, const struct CacheMessage *message,
                 Slice rest);
    CachedWork work;
    LookupResult result;
} CacheMessage;

static const char *id_of(const CacheReader *reader, const LogLine *line)
{
    return text_keep(reader->log->context, line->id);
}

static const char *key_in(const CacheReader *reader, Slice rest)
{
    return text_keep(reader->log->context,
                     (Slice){rest.start, strspn(rest.start, NAME_CHARACTERS)});
}

static CacheLookup *latest_lookup(CacheReader *reader, const LogLine *line)
{
    int latest = cache_writer(reader, line->writer)->latest;
    return latest ? &vec_last(&reader->found->compiles.items[latest - 1].lookups) : NULL;
}

static void add_lookup(CacheReader *reader, const LogLine *line, CacheLookup lookup)
{
    lookup.time = line->time;
    CachedCompile *compile = cache_add_lookup(reader, line->writer, id_of(reader, line), lookup);
    CacheLookup *added = compile ? &vec_last(&compile->lookups) : NULL;
    /* Text does not show where a compilation ends. */
    if (added)
        added->is_late = added->work == CACHED_BACKWARD;
}

static void read_lookup(CacheReader *reader, const LogLine *line, const CacheMessage *message,
                        Slice rest)
{
    add_lookup(reader, line, (CacheLookup){message->work, message->result, key_in(reader, rest)});
}

static void add_bypass(CacheReader *reader, const LogLine *line, CachedWork work, Slice words)
{
    const char *reason = text_keep(reader->log->context, words);
    add_lookup(reader, line, (CacheLookup){work, LOOKUP_BYPASS, .reason = reason ? reason : ""});
}

static void read_bypass(CacheReader *reader, const LogLine *line, const CacheMessage *message,
                        Slice rest)
{
    if (text_take(&rest, "'") && rest.length && slice_end(rest)[-1] == '\'')
        rest.length--;
    add_bypass(reader, line, message->work, rest);
}

/* A reason that names a function runs over three lines. */
static void continue_reason(CacheReader *reader, const LogLine *line, const CacheMessage *message,
                            Slice rest)
{
    CacheLookup *lookup = latest_lookup(reader, line);
    Context *context = reader->log->context;
    const char *name = text_keep(context, rest);
    if (name && lookup && lookup->reason && !strstr(lookup->reason, message->start))
        lookup->reason = context_printf(context, "%s\n%s%s", lookup->reason, message->start, name);
}

static void read_status(CacheReader *reader, const LogLine *line, const CacheMessage *message,
                        Slice rest)
{
    if (slice_find(rest, "force_disable_caches=True"))
        add_bypass(reader, line, message->work, slice_of(CACHES_DISABLED));
    else if (slice_find(rest, "local=False, remote=False"))
        add_bypass(reader, line, message->work, slice_of(FX_CACHE_DISABLED));
}

static void read_loss(CacheReader *reader, const LogLine *line, const CacheMessage *message,
                      Slice rest)
{
    (void)rest;
    const char *words = strstr(line->text.start, "unable to ");
    cache_add_loss(reader, line->writer, id_of(reader, line), message->work,
                   text_keep(reader->log->context, slice_between(words, slice_end(line->text))));
}

static void read_seconds(CacheReader *reader, const LogLine *line, const CacheMessage *message,
                         Slice rest)
{
    (void)message;
    CacheLookup *lookup = latest_lookup(reader, line);
    double seconds = strtod(rest.start, NULL);
    if (lookup && lookup->work != CACHED_AUTOGRAD && lookup->result != LOOKUP_HIT &&
        lookup->seconds <= 0 && seconds > 0 && seconds < 1e9) {
        lookup->seconds = seconds;
        lookup->time = line->time;
    }
}

static void read_listing(CacheReader *reader, const LogLine *line, const CacheMessage *message,
                         Slice rest)
{
    (void)message;
    key_listing_begin(reader, &cache_writer(reader, line->writer)->listing, key_in(reader, rest));
}

static const CacheMessage messages[] = {
    {"fx graph cache hit for key ", read_lookup, CACHED_GRAPH, LOOKUP_HIT},
    {"fx graph cache miss for key ", read_lookup, CACHED_GRAPH, LOOKUP_MISS},
    {"AOTAutograd cache hit for key ", read_lookup, CACHED_AUTOGRAD, LOOKUP_HIT},
    {"AOTAutograd cache miss for key ", read_lookup, CACHED_AUTOGRAD, LOOKUP_MISS},
    {"Bypassing FX Graph Cache because ", read_bypass, CACHED_GRAPH},
    {"Bypassing autograd cache due to: ", read_bypass, CACHED_AUTOGRAD},
    {"Function module: ", continue_reason},
    {"Function name: ", continue_reason},
    {"FX cache status: use_cache=False", read_status, CACHED_GRAPH},
    {"fx graph cache unable to serialize", read_loss, CACHED_GRAPH},
    {"fx graph unable to write", read_loss, CACHED_GRAPH},
    {"AOTAutograd cache unable to serialize", read_loss, CACHED_AUTOGRAD},
    {"AOTAutograd cache unable to write", read_loss, CACHED_AUTOGRAD},
    {"FX codegen and compilation took ", read_seconds},
    {"FX graph cache hash details for key ", read_listing},
    {"Autograd graph cache hash details for key ", read_listing},
};

/* Under a prefix of an unknown form, or none, a message may start anywhere in its line. */
static const CacheMessage *find_message(const LogLine *line, Slice *rest)
{
    const char *text = line->text.start + (*line->text.start == ' ');
    bool may_have_margin = !line->level && (strstr(text, " cache ") || strstr(text, " Cache "));
    for (int i = 0; i < COUNT_OF(messages); i++) {
        const char *start = messages[i].start;
        const char *at = may_have_margin            ? strstr(text, start)
                         : starts_with(text, start) ? text
                                                    : NULL;
        if (at) {
            *rest = slice_between(at + strlen(start), slice_end(line->text));
            return &messages[i];
        }
    }
    return NULL;
}

void cache_read_line(void *state, const LogLine *line)
{
    CacheReader *reader = state;
    if (line->is_trace || line->channel.length)
        return;
    Slice rest;
    const CacheMessage *message = find_message(line, &rest);
    KeyListing *listing = &cache_writer(reader, line->writer)->listing;
    if (message) {
        key_listing_end(reader, listing);
        message->read(reader, line, message, rest);
    } else if (listing->key) {
        key_listing_take(reader, listing, line->text);
    }
}
