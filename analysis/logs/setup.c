#include "analysis/logs/setup.h"

#include <sys/stat.h>

#include "ir/file.h"
#include "ir/hash.h"
#include "ir/text/json.h"
#include "ir/unpack.h"

enum { FACTS_KEPT = 8192, VALUES_KEPT = 8, CONFIGS_READ = 256, SCRIPT_TOP = 16 << 10 };

typedef struct {
    Log *log;
    /* By writer: the top of the script that reproduces its latest graph, until that is known not
     * to be a cached one. */
    VEC(Buffer) scripts;
    Map configs; /* the hashes of those that have been read */
} SetupReader;

const RunFact *setup_fact(const RunSetup *setup, const char *name)
{
    const MapEntry *place = map_find(&setup->places, name, strlen(name));
    return place ? &setup->facts.items[place->number - 1] : NULL;
}

static void add_fact(RunSetup *setup, RunFactKind kind, const char *name, const char *value)
{
    if (!name || !value || setup->facts.count == FACTS_KEPT)
        return;
    setup->shows[kind] = true;
    MapEntry *place = map_insert(&setup->places, name, strlen(name));
    if (!place->number) {
        vec_push(&setup->facts, (RunFact){kind, name});
        place->number = setup->facts.count;
    }
    StringList *values = &setup->facts.items[place->number - 1].values;
    FOR_EACH (known, values) {
        if (*known == value)
            return;
    }
    if (values->count < VALUES_KEPT)
        vec_push(values, value);
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* A set is logged as a list, in an order that changes with each process, so lists are sorted. */
static const char *as_python(Context *context, const cJSON *item)
{
    if (cJSON_IsBool(item) || cJSON_IsNull(item))
        return context_string(context, cJSON_IsNull(item)   ? "None"
                                       : cJSON_IsTrue(item) ? "True"
                                                            : "False");
    Buffer text = {0};
    if (cJSON_IsNumber(item)) {
        buffer_printf(&text, "%.15g", item->valuedouble);
    } else if (cJSON_IsString(item)) {
        const char *kept = text_keep(context, slice_of(item->valuestring));
        buffer_printf(&text, "'%s'", kept ? kept : "");
    } else {
        StringList items = {0};
        JSON_FOR_EACH (each, item) {
            const char *key = each->string ? text_keep(context, slice_of(each->string)) : NULL;
            const char *value = as_python(context, each);
            vec_push(&items, key ? context_printf(context, "'%s': %s", key, value) : value);
        }
        vec_sort(&items, compare_texts);
        buffer_putc(&text, cJSON_IsArray(item) ? '[' : '{');
        FOR_EACH (each, &items)
            buffer_printf(&text, each == items.items ? "%s" : ", %s", *each);
        buffer_putc(&text, cJSON_IsArray(item) ? ']' : '}');
        vec_free(&items);
    }
    return context_take(context, &text);
}

static void read_config(RunSetup *setup, Context *context, const char *module, Slice text)
{
    cJSON *config = cJSON_ParseWithLength(text.start, text.length);
    JSON_FOR_EACH (entry, cJSON_IsObject(config) ? config : NULL) {
        const char *name = text_keep(context, slice_of(entry->string));
        if (name)
            add_fact(setup, FACT_CONFIG, context_printf(context, "%s%s", module, name),
                     as_python(context, entry));
    }
    cJSON_Delete(config);
}

static const struct {
    const char *metric, *module;
} configs[] = {{"compiler_config", "torch.compiler.config."},
               {"dynamo_config", "torch._dynamo.config."},
               {"functorch_config", "torch._functorch.config."},
               {"inductor_config", "torch._inductor.config."}};

static void read_metrics(void *state, const TraceRecord *record)
{
    static const struct {
        const char *metric, *name;
    } versions[] = {{"pytorch_version", "PyTorch"},
                    {"python_version", "Python"},
                    {"cuda_version", "CUDA"},
                    {"triton_version", "Triton"}};
    RunSetup *setup = ((SetupReader *)state)->log->setup;
    Map *seen = &((SetupReader *)state)->configs;
    for (int i = 0; i < COUNT_OF(versions); i++)
        add_fact(setup, FACT_VERSION, versions[i].name,
                 text_keep(record->context,
                           text_between(trace_text(record->body, versions[i].metric), "", " ")));
    for (int i = 0; i < COUNT_OF(configs) && seen->count < CONFIGS_READ; i++) {
        Slice text = trace_text(record->body, configs[i].metric);
        Hash hash = hash_bytes(text.start, text.length);
        if (text.length && !map_insert(seen, &hash, sizeof hash)->number++)
            read_config(setup, record->context, configs[i].module, text);
    }
}

static void read_script_line(RunSetup *setup, Context *context, Slice line, bool with_configs)
{
    const char *equals = slice_find(line, " = ");
    Slice name = equals ? slice_between(line.start, equals) : line;
    Slice value = equals ? slice_between(equals + strlen(" = "), slice_end(line)) : (Slice){0};
    if (text_take(&line, "# torch version: "))
        add_fact(setup, FACT_VERSION, "PyTorch", text_keep(context, line));
    else if (equals && text_take(&name, "os.environ['"))
        add_fact(setup, FACT_ENVIRONMENT, text_keep(context, text_between(name, "", "'")),
                 text_keep(context, value));
    else if (with_configs && slice_is(line, "import torch._inductor.config"))
        setup->shows[FACT_OVERRIDE] = true;
    for (int i = 0; with_configs && equals && i < COUNT_OF(configs); i++) {
        if (starts_with(name.start, configs[i].module))
            add_fact(setup, FACT_OVERRIDE, text_keep(context, name), text_keep(context, value));
    }
}

static void accept_script(Log *log, Buffer *script)
{
    Slice text = {buffer_text(script), script->length};
    for (Slice line; text_take_line(&text, &line);)
        read_script_line(log->setup, log->context, line, false);
    buffer_free(script);
}

static Buffer *script_of(SetupReader *reader, const TraceRecord *record)
{
    vec_extend(&reader->scripts, record->writer + 1);
    return &reader->scripts.items[record->writer];
}

static void read_script(void *state, const TraceRecord *record)
{
    Buffer *script = script_of(state, record);
    accept_script(((SetupReader *)state)->log, script);
    buffer_append(script, record->payload.start, MIN(record->payload.length, SCRIPT_TOP));
}

/* A hit logs the script that was stored, with the environment of the run that stored it. */
static void drop_script(void *state, const TraceRecord *record)
{
    buffer_free(script_of(state, record));
}

static void read_script_file(Log *log, const char *path)
{
    Context *own = context_new(); /* so that the file is not taken for an input */
    Diagnostic ignored;
    LogLines lines = {0};
    FILE *file = unpack_open(own, path, &ignored);
    if (file && log_lines_open(&lines, file, path, &ignored)) {
        Slice text = log_lines_peek(&lines);
        text.length = MIN(text.length, SCRIPT_TOP);
        for (Slice line; text_take_line(&text, &line);)
            read_script_line(log->setup, log->context, slice_trim(line), true);
    }
    log_lines_close(&lines);
    context_free(own);
}

/* A debug folder has its settings only in such a script, beside each graph's code. */
static void read_line(void *state, const LogLine *line)
{
    static const char code[] = "output_code.py";
    Log *log = ((SetupReader *)state)->log;
    if (line->number != 1 || !path_ends_with(log->file, code))
        return;
    const char *path = context_printf(log->context, "%.*sfx_graph_runnable.py",
                                      (int)(strlen(log->file) - strlen(code)), log->file);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        read_script_file(log, path);
}

static void *begin(Log *log)
{
    if (!(log->wanted & LOG_SETUP))
        return NULL;
    SetupReader *reader = NEW(SetupReader, 1);
    reader->log = log;
    log->setup = NEW(RunSetup, 1);
    return reader;
}

static void end(void *state)
{
    SetupReader *reader = state;
    FOR_EACH (script, &reader->scripts)
        accept_script(reader->log, script);
    add_fact(reader->log->setup, FACT_VERSION, "PyTorch", reader->log->release);
    vec_free(&reader->scripts);
    map_free(&reader->configs);
    free(reader);
}

void setup_free(RunSetup *setup)
{
    if (!setup)
        return;
    FOR_EACH (fact, &setup->facts)
        vec_free(&fact->values);
    vec_free(&setup->facts);
    map_free(&setup->places);
    free(setup);
}

static const TraceHandler records[] = {{"compilation_metrics", read_metrics},
                                       {"fx_graph_runnable", read_script},
                                       {"fx_graph_cache_hit", drop_script},
                                       {"fx_graph_bundled_cache_hit", drop_script},
                                       {0}};

const LogReader setup_reader = {NULL, begin, read_line, end, records};
