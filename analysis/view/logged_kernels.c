/* Inductor's output code as a step. Its nodes are the generated kernels, each with its definition
 * and its calls, and the calls of libraries. What each holds is the Inductor reader's to say. */
#include "analysis/logs/inductor.h"
#include "analysis/view/logged.h"

enum { OPERATORS_NAMED = 8 };

typedef VEC(Slice) CodeLines;

typedef struct {
    LoggedSteps *steps;
    StepState *state;
    CodeLines lines;
    NodeId *owners; /* by line */
    Map kernels;    /* by name: its node */
    Map post_grad;  /* by name: a LoggedNode */
} CodeReader;

/* The comment above a call goes with it, and so does a Triton launch's choice of stream. */
static void claim(CodeReader *reader, int line, NodeId node)
{
    do {
        reader->owners[line--] = node;
    } while (line >= 0 && (*slice_trim(reader->lines.items[line]).start == '#' ||
                           slice_find(reader->lines.items[line], " = get_raw_stream(")));
}

/* The kernel that a line defines: NAME = async_compile.cpp(, async_compile.triton('NAME', or under
 * Triton's decorator def NAME(. Or empty. */
static Slice defined_name(const CodeReader *reader, int line)
{
    Slice text = reader->lines.items[line];
    bool is_jitted = line && starts_with(reader->lines.items[line - 1].start, "@triton.jit");
    bool is_named = text_take(&text, "async_compile.triton('") ||
                    (is_jitted && text_take(&text, "def ") && *text.start != '_');
    Slice name = {text.start, strspn(text.start, NAME_CHARACTERS)};
    return is_named || starts_with(slice_end(name), " = async_compile.") ? name : (Slice){0};
}

/* Past the string or the function that starts at that line. */
static int definition_end(const CodeReader *reader, int line)
{
    const Slice *lines = reader->lines.items;
    int end = line + 1, count = reader->lines.count;
    if (starts_with(lines[line].start, "def ")) {
        for (int at = end; at < count && (!lines[at].length || *lines[at].start == ' '); at++)
            end = lines[at].length ? at + 1 : end;
        return end;
    }
    while (slice_find(lines[line], "'''") && end < count && !slice_find(lines[end++], "'''")) {
    }
    return end;
}

/* One may start well above its name, at Inductor's comment on it. */
static void find_definitions(CodeReader *reader)
{
    for (int line = 0, start = -1; line < reader->lines.count;) {
        Slice name = defined_name(reader, line);
        start = starts_with(reader->lines.items[line].start, "# kernel path:") ? line : start;
        if (!name.length) {
            line++;
            continue;
        }
        MapEntry *kernel = map_insert(&reader->kernels, name.start, name.length);
        if (!kernel->number)
            kernel->number = logged_add_node(reader->state,
                                             (LoggedNode){text_keep(reader->steps->context, name)});
        int end = definition_end(reader, line);
        for (line = start < 0 ? line : start; line < end; line++)
            reader->owners[line] = (NodeId)kernel->number;
        start = -1;
    }
}

static bool calls(Slice line, const char *callee)
{
    const char *at = slice_find(line, callee), *after = at ? at + strlen(callee) : NULL;
    return at && *slice_trim(line).start != '#' && (*after == '(' || starts_with(after, ".run("));
}

/* The line of each of the graph's calls, or nothing if this is not its code. They are listed as
 * they run, and the partitions of CUDA graphs stand above the function that calls them. */
static IdList find_calls(const CodeReader *reader, const InductorGraph *graph)
{
    IdList found = {0};
    vec_extend(&found, graph->calls.count);
    int line = 0;
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH (call, &graph->calls) {
            if (call->is_in_partition != (pass == 0))
                continue;
            while (line < reader->lines.count &&
                   (reader->owners[line] || !calls(reader->lines.items[line], call->callee)))
                line++;
            found.items[call - graph->calls.items] = line++;
        }
    }
    found.count = line > reader->lines.count ? 0 : found.count;
    return found;
}

/* An id may be shared, by ranks or by the parts of a graph, so the calls must agree too. */
static const InductorGraph *find_graph(const CodeReader *reader, bool is_backward, IdList *lines)
{
    const InductorLog *inductor = reader->steps->timeline->log->inductor;
    const char *id = reader->steps->entry->id;
    const InductorGraph *best = NULL;
    for (int i = 0; inductor && i < inductor->graphs.count; i++) {
        const InductorGraph *graph = &inductor->graphs.items[i];
        if (graph->is_backward != is_backward || graph->calls.count <= lines->count ||
            (graph->id && strchr(graph->id, '/') && strcmp(graph->id, id) != 0))
            continue;
        IdList found = find_calls(reader, graph);
        if (found.count == graph->calls.count) {
            best = graph;
            vec_free(lines);
            *lines = found;
        } else {
            vec_free(&found);
        }
    }
    return best;
}

static void add_work(CodeReader *reader, const SchedulerNode *work, LoggedNode *kernel,
                     StringList *operators)
{
    FOR_EACH (name, &work->origins) {
        const MapEntry *entry = map_find(&reader->post_grad, *name, strlen(*name));
        if (entry) {
            logged_add_ids(&kernel->identities, &((const LoggedNode *)entry->pointer)->identities);
            logged_add_ids(&kernel->lines, &((const LoggedNode *)entry->pointer)->lines);
        }
    }
    if (!kernel->lines.count)
        logged_add_id(&kernel->lines, logged_source_line(reader->steps, (LoggedLine){work->line}));
    FOR_EACH (op, &work->ops) {
        if (operators->count <= OPERATORS_NAMED)
            context_note(reader->steps->context, operators, "%s",
                         starts_with(*op, "aten::") ? *op + strlen("aten::") : *op);
    }
}

static const char *joined(Context *context, const StringList *names)
{
    Buffer text = {0};
    for (int i = 0; i < names->count; i++)
        buffer_printf(&text, "%s%s", i ? ", " : "", i < OPERATORS_NAMED ? names->items[i] : "...");
    return names->count ? context_take(context, &text) : NULL;
}

static void link_calls(CodeReader *reader, const InductorGraph *graph, const IdList *lines)
{
    StepState *state = reader->state;
    Context *context = reader->steps->context;
    NodeId *launched = NEW(NodeId, lines->count + 1);
    for (int i = 0; i < lines->count; i++) {
        const char *callee = graph->calls.items[i].callee;
        const MapEntry *kernel = map_find(&reader->kernels, callee, strlen(callee));
        launched[i + 1] =
            kernel ? (NodeId)kernel->number : logged_add_node(state, (LoggedNode){callee});
        claim(reader, lines->items[i], launched[i + 1]);
    }
    StringList *operators = NEW(StringList, state->nodes.count + 1);
    FOR_EACH (work, &graph->nodes) {
        NodeId node = launched[work->launch];
        if (node)
            add_work(reader, work, &state->nodes.items[node], &operators[node]);
    }
    for (NodeId node = 1; node < state->nodes.count; node++) {
        state->nodes.items[node].detail = joined(context, &operators[node]);
        vec_free(&operators[node]);
    }
    if (graph->has_inferred_origins)
        context_note(context, &state->view.notes,
                     "what some kernels hold was worked out from the buffers that they write; "
                     "a run with INDUCTOR_PROVENANCE=1 logs it");
    free(operators);
    free(launched);
}

/* The node of that name, if it has a line that `lines` has too: a name alone may be another's. */
static LoggedNode *node_among(const Map *index, Slice name, const IdList *lines)
{
    const MapEntry *entry = name.length ? map_find(index, name.start, name.length) : NULL;
    LoggedNode *node = entry ? (LoggedNode *)entry->pointer : NULL;
    FOR_EACH (line, lines) {
        if (node && node->lines.count && node->lines.items[0] == *line)
            return node;
    }
    return NULL;
}

static Slice take_name(Slice *names)
{
    Slice name = {names->start, MIN(strspn(names->start, NAME_CHARACTERS), names->length)};
    *names = slice_between(slice_end(name), slice_end(*names));
    names->length = text_take(names, ", ") ? names->length : 0;
    return name;
}

/* #   h => mul, add */
static void read_node_mapping(const CodeReader *reader, const Map *captured, Slice text)
{
    Slice origin = text_between(text, "#   ", " => ");
    for (Slice names = text_between(text, " => ", "\n"); names.length;) {
        Slice name = take_name(&names);
        const MapEntry *entry = map_find(&reader->post_grad, name.start, name.length);
        const LoggedNode *made = entry ? entry->pointer : NULL;
        LoggedNode *node = made ? node_among(captured, origin, &made->lines) : NULL;
        if (node)
            logged_add_ids(&node->identities, &made->identities);
    }
}

/* A library call's list has what feeds it too, so it only tells anything where it has one name. */
static void read_source_nodes(const CodeReader *reader, const Map *captured, Slice names,
                              LoggedNode *kernel)
{
    bool is_generated = map_find(&reader->kernels, kernel->name, strlen(kernel->name));
    if (!is_generated && slice_find(names, ","))
        return;
    while (names.length) {
        LoggedNode *node = node_among(captured, take_name(&names), &kernel->lines);
        if (!node || node->identities.count != 1) /* it has a better link already */
            continue;
        if (is_generated)
            logged_add_id(&kernel->identities, node->identities.items[0]);
        else
            logged_add_ids(&node->identities, &kernel->identities);
    }
}

/* Inductor's comments say which of Dynamo's nodes the work came from: for Triton node by node, and
 * otherwise only for a whole call. */
static void link_captured(const CodeReader *reader, const StepState *dynamo)
{
    Map captured = logged_index(dynamo);
    FOR_EACH (line, &reader->lines) {
        if (starts_with(line->start, "#   ") && slice_find(*line, " => "))
            read_node_mapping(reader, &captured, *line);
    }
    for (int line = 0; line < reader->lines.count; line++) {
        Slice names = text_between(reader->lines.items[line], " Source Nodes: [", "]");
        if (names.length && reader->owners[line])
            read_source_nodes(reader, &captured, names,
                              &reader->state->nodes.items[reader->owners[line]]);
    }
    map_free(&captured);
}

/* The imports, and the benchmark after the last call, are the same in all. */
static void print_code(const CodeReader *reader)
{
    int first = 0;
    while (first < reader->lines.count && !reader->owners[first] &&
           !starts_with(slice_trim(reader->lines.items[first]).start, "def "))
        first++;
    bool follows_blank = true;
    for (int line = first < reader->lines.count ? first : 0; line < reader->lines.count; line++) {
        Slice text = reader->lines.items[line];
        NodeId node = reader->owners[line];
        if (!node && (starts_with(text.start, "def get_args(") ||
                      starts_with(text.start, "def benchmark_compiled_module(")))
            break;
        if (starts_with(text.start, "import ") || starts_with(text.start, "from "))
            continue;
        if (text.length || !follows_blank)
            logged_printf(reader->state, node, "%.*s", (int)text.length, text.start);
        follows_blank = !text.length;
    }
}

void logged_fill_kernels(LoggedSteps *steps, const char *text, bool is_backward,
                         const StepState *dynamo, const StepState *post_grad, StepState *state)
{
    CodeReader reader = {steps, state, .post_grad = logged_index(post_grad)};
    for (Slice rest = slice_of(text), line; text_take_line(&rest, &line);)
        vec_push(&reader.lines, line);
    reader.owners = NEW(NodeId, reader.lines.count + 1);
    find_definitions(&reader);
    IdList lines = {0};
    const InductorGraph *graph = find_graph(&reader, is_backward, &lines);
    if (graph)
        link_calls(&reader, graph, &lines);
    if (!is_backward)
        link_captured(&reader, dynamo);
    print_code(&reader);
    vec_free(&lines);
    vec_free(&reader.lines);
    free(reader.owners);
    map_free(&reader.kernels);
    map_free(&reader.post_grad);
}
