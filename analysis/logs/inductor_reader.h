/* What the parts of the Inductor reader share. Each takes a line of its own section. */
#pragma once

#include "analysis/logs/inductor.h"
#include "analysis/logs/python_text.h"

typedef enum { WRAPPER_NONE, WRAPPER_PYTHON, WRAPPER_CPP } WrapperLanguage;

/* Where the reading of generated code stands. */
typedef struct {
    WrapperLanguage language; /* of the wrapper's function that is being read */
    bool is_main, is_partition;
    const char *subgraph; /* or else its name, which keeps its buffers apart from the graph's */
    Buffer statement;     /* while its brackets are open */
    int depth;
    const char *kernel;   /* the name that the next definition is assigned to */
    const char *assigned; /* the buffer that was last given another's memory */
    IdList partition_starts;
    int order;
    Map arrays; /* C++ names its lists of sizes */

    /* For the next call or definition. */
    StringList ops, buffers;
    IdList origins;
    const char *handle;
} CodeReader;

/* Of one writer's lines. */
typedef struct {
    Context *context;
    int writer;
    InductorLog found;
    InductorGraph *graph;     /* the last */
    InductorSections section; /* that is being read */
    int64_t kept;             /* what has been stored, in units of about 64 bytes */
    int64_t *text_room;       /* bytes of graphs' texts that may still be kept, by all readers */

    UserLine line;      /* from the last "# File:" */
    bool has_returned;  /* the post-grad graph, whose subgraphs follow */
    bool drops_text;    /* of that graph */
    int node;           /* whose dependencies may continue on the next line, or -1 */
    int body;           /* the node whose loop body is being listed, or -1 */
    bool in_writes;     /* rather than reads */
    const char *buffer; /* whose users may continue on the next line */
    CodeReader code;
    bool follows_prefix; /* the last line had one */
    bool is_timed;       /* the section's prefix has a time, and so is on each of its lines */
} InductorReader;

/* inductor.c */
void inductor_begin_graph(InductorReader *reader, const char *id);
void inductor_begin_section(InductorReader *reader, InductorSections section);
void inductor_read_line(InductorReader *reader, const char *text); /* of that section */

/* inductor_graph.c. A buffer is added if it is new, and is valid until the next is added. */
SchedulerBuffer *inductor_add_buffer(InductorGraph *graph, const char *name);
/* aten::mm for torch.ops.aten.mm.default and for extern_kernels.mm. */
const char *inductor_op_name(Context *context, const char *callee);
/* aten::mul for mul_3, since FX names a node after its operator. */
const char *inductor_op_of_name(Context *context, const char *name);

void inductor_read_graph(InductorReader *reader, const char *text);
void inductor_read_nodes(InductorReader *reader, const char *text);
void inductor_read_fusion(InductorReader *reader, const char *text);
void inductor_read_code(InductorReader *reader, const char *text);
/* The JSON of provenance tracking, which follows the code: kernels' nodes, and their stacks. */
void inductor_read_provenance(InductorReader *reader, Slice json);
void inductor_read_stacks(InductorReader *reader, Slice json);

/* inductor_wrapper.c, for the statements of either language. */
void wrapper_read_python(InductorReader *reader, const char *text);
void wrapper_read_cpp(InductorReader *reader, const char *text);
/* The buffer of that name, if the word is one; else NULL. */
const char *wrapper_buffer(InductorReader *reader, Slice word);
const char *wrapper_first_buffer(InductorReader *reader, Slice text);
/* `arguments` follow its opening bracket. The call moves when the next is added. */
WrapperCall *wrapper_add_call(InductorReader *reader, const char *callee, const char *arguments);
/* `sizes` follow their opening bracket, and `rest` may name a dtype. Either may be NULL. */
void wrapper_describe(InductorReader *reader, const char *buffer, const char *sizes,
                      const char *rest);
/* `buffer` has memory of the first buffer in `value`. */
void wrapper_share(InductorReader *reader, const char *buffer, const char *value);
void wrapper_mark_reuse(InductorReader *reader); /* of that memory, and not of its contents */
void wrapper_add_returned(InductorReader *reader, Slice text);
void code_reader_free(CodeReader *code);

/* inductor_files.c */
LogMatch inductor_recognise(const char *name, Slice start);
/* The section that a line with no log around it shows to have begun, if any. */
InductorSections inductor_bare_section(const char *text);
/* The folder of a file that Inductor's debug trace writes for each graph; else NULL. */
const char *inductor_debug_folder(Context *context, const char *path);
/* Reads all its files as one graph, until `reader->kept` passes the limit. */
void inductor_read_folder(InductorReader *reader, const char *folder, int64_t limit, Log *log);

/* inductor_link.c: joins what the sections said, and makes the groups. It calls the next three. */
void inductor_link(Context *context, InductorGraph *graph);
void inductor_trace_buffers(InductorGraph *graph);
void inductor_size_buffers(InductorGraph *graph);
void inductor_link_origins(Context *context, InductorGraph *graph);
/* inductor_join.c: moves the graphs of all the writers into the log, each once. */
void inductor_join(Log *log, InductorReader *readers, int count);

/* What follows `prefix`, if the text starts with it; else NULL. */
static inline const char *past_prefix(const char *text, const char *prefix)
{
    return starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

/* What follows the first `mark`, or NULL. The text may be NULL too. */
static inline const char *past_mark(const char *text, const char *mark)
{
    const char *found = text ? strstr(text, mark) : NULL;
    return found ? found + strlen(mark) : NULL;
}

static inline Slice name_at(const char *text)
{
    const char *end = text;
    while (is_word_character(*end))
        end++;
    return slice_between(text, end);
}

/* Takes the next name off the text. False when none is left. */
static inline bool take_name(Slice *text, Slice *name)
{
    const char *at = text->start, *end = slice_end(*text);
    while (at < end && !is_word_character(*at))
        at++;
    *name = (Slice){at, at < end ? name_at(at).length : 0};
    *text = slice_between(MIN(slice_end(*name), end), end);
    return name->length;
}

/* Up to the comma or the closing bracket that ends the item which starts the text. */
static inline Slice item_at(const char *text)
{
    const char *at = text;
    for (int depth = 0; *(at += strcspn(at, ",()[]{}")); at++) {
        if (!depth && !strchr("([{", *at))
            break;
        depth += *at == ',' ? 0 : strchr("([{", *at) ? 1 : -1;
    }
    return slice_between(text, at);
}

/* Takes the next item off a list, which `*at` is within. False at its end. */
static inline bool take_item(const char **at, Slice *item)
{
    *item = item_at(*at + strspn(*at, " "));
    *at = slice_end(*item) + (*slice_end(*item) == ',');
    return item->length;
}

/* Cut short if it is absurdly long. */
static inline const char *keep_slice(InductorReader *reader, Slice text)
{
    reader->kept += 1 + (int64_t)MIN(text.length, 4096) / 64;
    return context_intern(reader->context, text.start, MIN(text.length, 4096));
}

/* The text before any of `stops`. */
static inline const char *keep_until(InductorReader *reader, const char *text, const char *stops)
{
    return keep_slice(reader, (Slice){text, strcspn(text, stops)});
}

/* All the items of a list, from after its opening bracket. */
static inline const char *keep_items(InductorReader *reader, const char *text)
{
    const char *end = text;
    for (Slice item; take_item(&end, &item);)
        continue;
    return keep_slice(reader, slice_between(text, end));
}

/* What a map by name holds, less the 1 that it counts from: so -1 for a name that it lacks. */
static inline int place_in(const Map *places, Slice name)
{
    const MapEntry *entry = map_find(places, name.start, name.length);
    return entry ? (int)entry->number - 1 : -1;
}

static inline bool call_is_kernel(const char *callee)
{
    return !strchr(callee, '.');
}
