/* The types that print_readable() writes: "f32[s77, 8][8, 1]cpu" and "Sym(s77)". */
#include "ir/text/fx.h"
#include "ir/text/size_text.h"

static const struct {
    const char *brief, *synonym;
    Dtype dtype;
} spellings[] = {
    {"f32", "float", DTYPE_FLOAT},
    {"f64", "double", DTYPE_DOUBLE},
    {"f16", "half", DTYPE_HALF},
    {"bf16", "bfloat16", DTYPE_BFLOAT16},
    {"i64", "long", DTYPE_LONG},
    {"i32", "int", DTYPE_INT},
    {"i16", "short", DTYPE_SHORT},
    {"i8", "char", DTYPE_CHAR},
    {"u8", "byte", DTYPE_BYTE},
    {"b8", "bool", DTYPE_BOOL},
    {"c32", "chalf", DTYPE_COMPLEX_HALF},
    {"c64", "cfloat", DTYPE_COMPLEX_FLOAT},
    {"c128", "cdouble", DTYPE_COMPLEX_DOUBLE},
    {"u16", "uint16", DTYPE_UINT16},
    {"u32", "uint32", DTYPE_UINT32},
    {"u64", "uint64", DTYPE_UINT64},
    {"f8e5m2", "float8_e5m2", DTYPE_FLOAT8_E5M2},
    {"f8e4m3fn", "float8_e4m3fn", DTYPE_FLOAT8_E4M3FN},
    {"f8e5m2fnuz", "float8_e5m2fnuz", DTYPE_FLOAT8_E5M2FNUZ},
    {"f8e4m3fnuz", "float8_e4m3fnuz", DTYPE_FLOAT8_E4M3FNUZ},
    {"f8e8m0fnu", "float8_e8m0fnu", DTYPE_FLOAT8_E8M0FNU},
    {"f8e5m3fnu", "float8_e5m3fnu", DTYPE_FLOAT8_E5M3FNU},
    {"f4e2m1fnx2", "float4_e2m1fn_x2", DTYPE_FLOAT4_E2M1FN_X2},
    {"bc32", "bcomplex32", DTYPE_BCOMPLEX32},
    {"b1x8", "bits1x8", DTYPE_BITS1X8},
    {"b2x4", "bits2x4", DTYPE_BITS2X4},
    {"b4x2", "bits4x2", DTYPE_BITS4X2},
    {"b8x1", "bits8", DTYPE_BITS8},
    {"b16x1", "bits16", DTYPE_BITS16},
};

const char *fx_dtype_brief(Dtype dtype)
{
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        if (spellings[i].dtype == dtype)
            return spellings[i].brief;
    }
    return NULL;
}

Dtype fx_dtype(const char *python_name)
{
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        if (strcmp(python_name, spellings[i].synonym) == 0)
            return spellings[i].dtype;
    }
    return dtype_from_python_name(python_name, strlen(python_name));
}

/* Unlike list[ and Tuple[, a dtype's brief name starts with a small letter and holds a digit. */
static bool is_brief_name(Slice word)
{
    return word.length && *word.start >= 'a' && *word.start <= 'z' &&
           strcspn(word.start, "0123456789") < word.length;
}

Dtype fx_dtype_of_brief(Slice word)
{
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        if (slice_is(word, spellings[i].brief))
            return spellings[i].dtype;
    }
    return DTYPE_UNKNOWN;
}

static Dtype read_brief_name(FxReader *reader, Slice word)
{
    Dtype dtype = fx_dtype_of_brief(word);
    if (!dtype)
        context_note(reader->graph->context, &reader->dump->notes,
                     "the dtype %.*s is unknown, so only the sizes of its tensors are kept",
                     (int)word.length, word.start);
    return dtype;
}

/* Equal expressions get one number, since they print alike. */
static int64_t number_size(FxReader *reader, Slice text)
{
    Size size;
    Buffer normal = {0};
    size_parse(&reader->symbols, text, &size);
    size_print(size, &normal);
    MapEntry *entry = map_insert(&reader->numbers, normal.data, normal.length);
    if (!entry->number) {
        vec_push(&reader->sizes, size);
        entry->number = SIZE_UNKNOWN - reader->sizes.count;
    }
    buffer_free(&normal);
    return entry->number;
}

static bool read_size(FxReader *reader, int64_t *size)
{
    Scanner *scanner = &reader->scanner, start = *scanner;
    Slice text = {0};
    if (!scanner_balanced(scanner, &text))
        return false;
    if (!text.length)
        return scanner_expected(scanner, "a size");
    if (strspn(text.start, "0123456789") == text.length)
        return scanner_integer(&start, size);
    const MapEntry *known = map_find(&reader->numbers, text.start, text.length);
    *size = known ? known->number : number_size(reader, text);
    map_insert(&reader->numbers, text.start, text.length)->number = *size;
    return true;
}

bool fx_sizes(FxReader *reader, char close, int64_t *sizes, int *rank)
{
    Scanner *scanner = &reader->scanner;
    for (*rank = 0; !scanner_accept(scanner, close); ++*rank) {
        if (*rank == RANK_LIMIT)
            return scanner_refuse(scanner, "this has more than the limit of %d dimensions",
                                  RANK_LIMIT);
        if (*rank && !scanner_expect(scanner, ','))
            return false;
        if (*rank && close == ')' && scanner_accept(scanner, close))
            break;
        if (!read_size(reader, &sizes[*rank]))
            return false;
    }
    return true;
}

static bool read_tensor(FxReader *reader, Dtype dtype, const Type **type)
{
    Scanner *scanner = &reader->scanner;
    int64_t sizes[RANK_LIMIT], strides[RANK_LIMIT];
    TensorType tensor = {dtype, .sizes = sizes};
    int stride_count = RANK_UNKNOWN;
    const char *start = scanner->at - 1;
    if (!fx_sizes(reader, ']', sizes, &tensor.rank) ||
        (scanner_accept(scanner, '[') && !fx_sizes(reader, ']', strides, &stride_count)))
        return false;
    tensor.strides = stride_count == tensor.rank ? strides : NULL;
    for (int d = 0; d < stride_count; d++)
        tensor.strides = strides[d] < 0 ? NULL : tensor.strides;
    Slice shape = slice_between(start, scanner->at);
    if (strspn(start, "0123456789[], ") < shape.length)
        reader->symbolic = scanner_intern(scanner, shape);

    tensor.device = syntax_device(scanner);
    *type = type_tensor(scanner->context, &tensor);
    return true;
}

/* The kind of a SymPy expression. Whatever is inside a conversion to an int has no say in it, and
 * nor have the conditions of a Piecewise. */
static TypeKind symbol_kind(Slice text)
{
    static const char *const truths[] = {"Eq(", "Ne(", "<", ">", "True)", "False)"};
    static const char *const reals[] = {"zf", "zuf", ".", "Float", "TrueDiv"};
    bool is_truth = false, is_real = false;
    int hidden = 0; /* how many parentheses are open, from the conversion's on */
    for (const char *at = text.start; at < slice_end(text); at++) {
        if (hidden) {
            hidden += (*at == '(') - (*at == ')');
        } else if (starts_with(at, "ToInt(")) {
            at += strlen("ToInt");
            hidden = 1;
        } else {
            is_truth |= prefix_length(at, truths, COUNT_OF(truths)) > 0;
            is_real |= prefix_length(at, reals, COUNT_OF(reals)) > 0;
        }
    }
    if (is_truth && !slice_find(text, "Piecewise("))
        return TYPE_BOOL;
    return is_real ? TYPE_FLOAT : TYPE_INT;
}

bool fx_annotation(FxReader *reader, const Type **type)
{
    Scanner *scanner = &reader->scanner;
    *type = NULL;
    if (!scanner_expect(scanner, '"'))
        return false;
    Slice text = {scanner->at, strcspn(scanner->at, "\"\n")}, word = scanner_word(scanner);
    if (slice_is(word, "Sym"))
        *type = type_basic(scanner->context, symbol_kind(text));
    reader->symbolic = NULL;
    if (*type && (*type)->kind == TYPE_INT && text.length > strlen("Sym()"))
        reader->symbolic =
            context_printf(scanner->context, "[%.*s]", (int)(text.length - strlen("Sym()")),
                           text.start + strlen("Sym("));
    if (is_brief_name(word) && scanner_accept(scanner, '['))
        return read_tensor(reader, read_brief_name(reader, word), type) &&
               scanner_expect(scanner, '"');
    scanner->at = slice_end(text);
    return scanner_expect(scanner, '"');
}
