/* Finding the FX graphs in a text, among whatever else was saved with them. */
#include "ir/text/fx.h"
#include "ir/text/paste.h"

enum { LINES_OF_EVIDENCE = 8, INDENT = 4 };

static Slice line_from(const char *at)
{
    return (Slice){at, strcspn(at, "\n")};
}

/* `graph():` starts TorchScript too, but only FX counts each value's users. */
static bool starts_listing(const char *at)
{
    for (int i = 0; i < LINES_OF_EVIDENCE && (at = strchr(at, '\n')); i++) {
        Slice line = line_from(++at);
        if (slice_find(line, "%"))
            return paste_counts_users(line);
    }
    return false;
}

/* Unlike a person, FX quotes its annotations and releases its variables. */
static bool starts_generated_code(const char *at)
{
    for (int i = 0; i < LINES_OF_EVIDENCE && *at; i++) {
        Slice line = line_from(at);
        if (slice_find(line, ": \"") || slice_find(line, "torch.ops.aten.") ||
            (slice_find(line, "; ") && slice_find(line, " = None")))
            return true;
        at = slice_end(line) + (*slice_end(line) == '\n');
    }
    return false;
}

static const char *find_header(Slice line)
{
    const char *at = slice_find(line, "def forward(");
    const char *quote = slice_find(line, " code: "); /* of the user's line, in a comment */
    if (at && !(quote && quote < at) && starts_generated_code(at))
        return at;
    at = slice_find(line, "graph():");
    return at && starts_listing(at) ? at : NULL;
}

static int indent_before(Slice line, const char *at)
{
    const char *start = at;
    while (start > line.start && start[-1] == ' ')
        start--;
    return (int)(at - start);
}

static Slice class_name(Slice line)
{
    const char *at = slice_find(line, "class ");
    if (!at)
        return (Slice){0};
    at += strlen("class ");
    return (Slice){at, strcspn(at, "(\n")};
}

void fx_find_headers(Scanner scanner, FxHeaderList *headers)
{
    Slice previous = {scanner.at, 0};
    int outer_indent = 0;
    do {
        Slice line = line_from(scanner.line_start);
        const char *at = find_header(line);
        if (at) {
            FxHeader header = {scanner};
            header.scanner.at = at;
            int indent = header.indent = indent_before(line, at);
            if (headers->count && indent >= outer_indent + INDENT && indent >= 2 * INDENT)
                header.class_name = class_name(previous);
            if (!header.class_name.length)
                outer_indent = indent;
            vec_push(headers, header);
        }
        previous = slice_trim(line).length ? line : previous;
    } while (scanner_next_line(&scanner));
}

bool source_is_fx(const Source *source)
{
    const char *graph = paste_find_graph(source, NULL);
    if (graph)
        return starts_listing(graph);
    for (const char *at = source->text; (at = strstr(at, "def forward("));
         at += line_from(at).length) {
        if (starts_generated_code(at))
            return true;
    }
    return false;
}
