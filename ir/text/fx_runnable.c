/* The inputs of fx_graph_runnable.py, whose graph has no types. They follow it, one a line:
 *
 *     def load_args(reader):
 *         reader.symint(16, expr='s64')  # arg0_1
 *         buf0 = reader.storage(None, 128*s64, device=device(type='cuda', index=0))
 *         reader.tensor(buf0, (s64, 64), (1, s64), dtype=torch.bfloat16, is_leaf=True)  # arg1_1
 *
 * In 2.0 they are one list: args = [((16, 64), (64, 1), torch.float32, 'cuda'), ...] */
#include "ir/text/fx.h"
#include "ir/text/size_text.h"

typedef struct {
    TensorType type;
    int64_t sizes[RANK_LIMIT], strides[RANK_LIMIT];
} Example;

bool text_is_runnable_graph(Slice start)
{
    const char *header = slice_find(start, "\nclass Repro(torch.nn.Module):");
    return header && slice_find(slice_between(header, slice_end(start)), "def forward(");
}

static Slice word_after(Slice text, const char *mark)
{
    const char *start = slice_find(text, mark), *end = start ? start += strlen(mark) : NULL;
    while (end && is_word_character(*end))
        end++;
    return start ? slice_between(start, end) : (Slice){"", 0};
}

/* device(type='cuda', index=0), or 'cuda:0' */
static Device find_device(FxReader *reader, Slice text)
{
    Slice kind = word_after(text, "type='"), index = word_after(text, "index=");
    if (!kind.length) {
        kind = word_after(text, "'");
        index = word_after(text, ":");
    }
    Device device = context_printf(reader->graph->context, "%.*s%s%.*s", SLICE_ARGUMENTS(kind),
                                   index.length ? ":" : "", SLICE_ARGUMENTS(index));
    return device_is_named_well(device) ? device_resolve(device) : NULL;
}

/* (2, 3), then perhaps strides. Without those it is contiguous, which only plain sizes can say. */
static bool read_layout(FxReader *reader, Example *example)
{
    Scanner *scanner = &reader->scanner;
    TensorType *type = &example->type;
    int count = RANK_UNKNOWN;
    if (!scanner_expect(scanner, '(') || !fx_sizes(reader, ')', example->sizes, &type->rank) ||
        (scanner_accept(scanner, ',') && scanner_accept(scanner, '(') &&
         !fx_sizes(reader, ')', example->strides, &count)))
        return false;
    bool is_plain = count == RANK_UNKNOWN || count == type->rank;
    int64_t step = 1;
    for (int d = type->rank - 1; d >= 0 && is_plain; d--) {
        example->strides[d] = count == RANK_UNKNOWN ? step : example->strides[d];
        is_plain = example->strides[d] >= 0;
        if (example->sizes[d] < 0 || __builtin_mul_overflow(step, MAX(example->sizes[d], 1), &step))
            step = -1;
    }
    type->sizes = example->sizes;
    type->strides = is_plain ? example->strides : NULL;
    return true;
}

static bool read_tensor(FxReader *reader, const Map *devices, const Type **type)
{
    Scanner *scanner = &reader->scanner;
    Slice storage = scanner_word(scanner);
    const MapEntry *device = map_find(devices, storage.start, storage.length);
    Example example = {.type.device = device ? device->pointer : NULL};
    if (!scanner_expect(scanner, ',') || !read_layout(reader, &example))
        return false;
    Slice dtype = word_after(scanner_rest_of_line(scanner), "dtype=torch.");
    example.type.dtype = dtype.length ? fx_dtype(scanner_intern(scanner, dtype)) : DTYPE_FLOAT;
    *type = type_tensor(scanner->context, &example.type);
    return true;
}

/* reader.symint(16, expr='s64')  # arg0_1 */
static void note_symbol(FxReader *reader, Slice line)
{
    Slice name = word_after(line, "# ");
    const char *start = slice_find(line, "expr='");
    start = start ? start + strlen("expr='") : NULL;
    const char *end = start ? slice_find(slice_between(start, slice_end(line)), "'") : NULL;
    Size size = {0};
    if (end)
        size_parse(&reader->symbols, slice_between(start, end), &size);
    if (size.expr && name.length)
        map_insert(&reader->integers, name.start, name.length)->pointer = size.expr;
}

static bool read_loads(FxReader *reader)
{
    Scanner *scanner = &reader->scanner;
    Map devices = {0};
    bool done = true, is_quoted = false; /* the items of a list that could not be dumped are */
    while (done && scanner_next_line(scanner) && !starts_with(scanner->at, "load_args.") &&
           (!reader->end || scanner->at < reader->end)) {
        Slice line = scanner_rest_of_line(scanner);
        const Type *type = NULL;
        is_quoted ^= starts_with(line.start, "\"\"\"");
        if (slice_find(line, " = reader.storage(")) {
            const char *device = slice_find(line, "device=");
            Slice name = scanner_word(scanner);
            map_insert(&devices, name.start, name.length)->pointer =
                device ? find_device(reader, slice_between(device, slice_end(line))) : DEVICE_CPU;
        } else if (!is_quoted && scanner_accept_text(scanner, "reader.")) {
            if (scanner_accept_text(scanner, "tensor(")) {
                done = read_tensor(reader, &devices, &type);
            } else if (scanner_accept_text(scanner, "symint(")) {
                type = type_basic(scanner->context, TYPE_INT);
                note_symbol(reader, line);
            }
            vec_push(&reader->examples, type);
        }
    }
    map_free(&devices);
    return done;
}

/* From after the [. */
static bool read_list(FxReader *reader)
{
    Scanner *scanner = &reader->scanner;
    for (; scanner_accept(scanner, '('); scanner_accept(scanner, ',')) {
        Example example = {0};
        if (!read_layout(reader, &example) || !scanner_expect(scanner, ','))
            return false;
        Slice rest = {scanner->at, strcspn(scanner->at, ")\n")};
        example.type.dtype = fx_dtype(scanner_intern(scanner, word_after(rest, "torch.")));
        example.type.device = find_device(reader, rest);
        vec_push(&reader->examples, type_tensor(scanner->context, &example.type));
        scanner->at = slice_end(rest);
        if (!scanner_expect(scanner, ')'))
            return false;
    }
    return true;
}

bool fx_read_examples(FxReader *reader)
{
    Scanner header = reader->scanner;
    Slice rest = {header.at, reader->end ? (size_t)(reader->end - header.at) : strlen(header.at)};
    const char *loads = slice_find(rest, "\ndef load_args(reader):");
    const char *list = loads ? NULL : slice_find(rest, "\nargs = [((");
    if (!loads && !list)
        return true;
    reader->scanner.prefix = (Slice){"", 0};
    scanner_seek(&reader->scanner, loads ? loads + 1 : list + strlen("\nargs = ["));
    bool done = loads ? read_loads(reader) : read_list(reader);
    reader->scanner = header;
    return done;
}
