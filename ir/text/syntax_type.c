/* Types. Most of a dump's bytes are the same few tensor types again and again, and a type's
 * spelling is its key in the context, so one that was seen before costs a single look-up. */
#include "ir/text/syntax.h"

typedef struct {
    TensorType type;
    int64_t sizes[RANK_LIMIT], strides[RANK_LIMIT];
    int stride_count;
} TensorFields;

/* `depth` counts the brackets around a type, and `height` the levels within it. */
static const Type *read_type(Scanner *scanner, int depth, int *height);

static bool read_extent(Scanner *scanner, int64_t *extent)
{
    *extent = SIZE_UNKNOWN;
    if (scanner_accept(scanner, '*'))
        return true;
    if (!is_digit(*scanner->at) && *scanner->at != '-')
        return scanner_expected(scanner, "a size");
    Position start = scanner_position(scanner);
    return scanner_integer(scanner, extent) &&
           (*extent >= SIZE_UNKNOWN ||
            diagnose_at(scanner->diagnostic, start, "a size or stride cannot be negative"));
}

static bool read_symbol(Scanner *scanner, int64_t *symbol)
{
    if (scanner_peek(scanner) != '-')
        return scanner_expected(scanner, "a symbol's negative number");
    Position start = scanner_position(scanner);
    if (!scanner_integer(scanner, symbol))
        return false;
    if (*symbol < -INT32_MAX)
        return diagnose_at(scanner->diagnostic, start, "this symbol's number is too large");
    return scanner_expect(scanner, ')');
}

static bool refuse_rank(Scanner *scanner)
{
    scanner_peek(scanner);
    return scanner_refuse(scanner, "this tensor has more than the limit of %d dimensions",
                          RANK_LIMIT);
}

static bool read_stride(Scanner *scanner, TensorFields *fields)
{
    if (fields->stride_count == RANK_LIMIT)
        return refuse_rank(scanner);
    fields->type.strides = fields->strides;
    return read_extent(scanner, &fields->strides[fields->stride_count++]);
}

/* 6, *, SS(-2), 6:7 with its stride, or 6! where it was not contiguous. */
static bool read_dimension(Scanner *scanner, TensorFields *fields)
{
    if (fields->type.rank == RANK_LIMIT)
        return refuse_rank(scanner);
    int64_t *size = &fields->sizes[fields->type.rank++];
    if (!(scanner_accept_text(scanner, "SS(") ? read_symbol : read_extent)(scanner, size))
        return false;
    scanner_accept(scanner, '!');
    return !scanner_accept(scanner, ':') || read_stride(scanner, fields);
}

static bool read_strides(Scanner *scanner, TensorFields *fields)
{
    if (!scanner_expect(scanner, '['))
        return false;
    if (scanner_accept(scanner, ']'))
        return true;
    do {
        if (!read_stride(scanner, fields))
            return false;
    } while (scanner_accept(scanner, ','));
    return scanner_expect(scanner, ']');
}

static bool read_requires_grad(Scanner *scanner, TensorFields *fields)
{
    bool yes = scanner_accept_word(scanner, "1") || scanner_accept_word(scanner, "True");
    fields->type.requires_grad = tristate(yes);
    return yes || scanner_accept_word(scanner, "0") || scanner_accept_word(scanner, "False") ||
           scanner_expected(scanner, "0 or 1");
}

Device syntax_device(Scanner *scanner)
{
    scanner_peek(scanner);
    Slice name = {scanner->at, device_name_length(scanner->at)};
    scanner->at += name.length;
    return name.length ? scanner_intern(scanner, name) : NULL;
}

static bool read_device(Scanner *scanner, TensorFields *fields)
{
    char quote = scanner_accept(scanner, '\'') ? '\'' : scanner_accept(scanner, '"') ? '"' : '\0';
    fields->type.device = syntax_device(scanner);
    if (!fields->type.device)
        return scanner_expected(scanner, "a device such as cpu or cuda:0");
    return !quote || scanner_expect(scanner, quote);
}

static bool read_field(Scanner *scanner, TensorFields *fields)
{
    char next = scanner_peek(scanner);
    if (!is_word_character(next) || is_digit(next) || starts_with(scanner->at, "SS("))
        return read_dimension(scanner, fields);
    if (scanner_accept_word(scanner, "strides"))
        return scanner_expect(scanner, '=') && read_strides(scanner, fields);
    if (scanner_accept_word(scanner, "requires_grad"))
        return scanner_expect(scanner, '=') && read_requires_grad(scanner, fields);
    if (scanner_accept_word(scanner, "device"))
        return scanner_expect(scanner, '=') && read_device(scanner, fields);
    Scanner after = *scanner;
    scanner_word(&after);
    if (scanner_peek(&after) == '\n')
        return scanner_expected(&after, "the rest of the type");
    return scanner_expected(scanner, "a size, strides=, requires_grad= or device=");
}

/* What follows the dtype. `ranked` is false after FloatTensor, whose fields hold no sizes. */
static const Type *read_tensor(Scanner *scanner, Dtype dtype, bool ranked)
{
    TensorFields fields;
    fields.type = (TensorType){.dtype = dtype, .sizes = fields.sizes};
    fields.stride_count = 0;
    Position start = scanner_position(scanner);
    bool has_fields = *scanner->at == '(';
    scanner->at += has_fields;
    if (has_fields && !scanner_accept(scanner, ')')) {
        do {
            if (!read_field(scanner, &fields))
                return NULL;
        } while (scanner_accept(scanner, ',') && scanner_peek(scanner) != ')');
        if (!scanner_expect(scanner, ')'))
            return NULL;
    }
    if (fields.type.strides && fields.stride_count != fields.type.rank) {
        diagnose_at(scanner->diagnostic, start, "this tensor has rank %d, but strides for rank %d",
                    fields.type.rank, fields.stride_count);
        return NULL;
    }
    if (fields.type.rank == 0 && !(ranked && has_fields))
        fields.type.rank = RANK_UNKNOWN;
    return type_tensor(scanner->context, &fields.type);
}

/* `name : T`, perhaps with `= default`. Its newest spelling is added to `text`. */
static const Type *read_named_element(Scanner *scanner, int depth, int *height, Buffer *text)
{
    scanner_peek(scanner);
    Slice name = {scanner->at, strcspn(scanner->at, " :,()\n")}, value = {0};
    scanner->at += name.length;
    const Type *type = scanner_expect(scanner, ':') ? read_type(scanner, depth, height) : NULL;
    if (!type || (scanner_accept(scanner, '=') && !scanner_balanced(scanner, &value)))
        return NULL;
    buffer_printable(text, name.start, name.length);
    buffer_printf(text, " : %s%s", type->text, value.length ? " = " : "");
    if (value.length)
        buffer_printable(text, value.start, value.length);
    return type;
}

typedef VEC(const Type *) TypeList;

/* From an opening bracket to its closing one. Given `text`, the elements have names. */
static bool read_elements(Scanner *scanner, int depth, int *height, TypeList *elements,
                          Buffer *text)
{
    char close = *scanner->at++ == '(' ? ')' : ']';
    while (!scanner_accept(scanner, close)) {
        int inner = 0;
        if (text && elements->count)
            buffer_puts(text, ", ");
        const Type *element = text ? read_named_element(scanner, depth + 1, &inner, text)
                                   : read_type(scanner, depth + 1, &inner);
        if (!element)
            return false;
        vec_push(elements, element);
        *height = MAX(*height, inner + 1);
        if (!scanner_accept(scanner, ','))
            return scanner_expect(scanner, close);
    }
    return true;
}

static const Type *read_named_tuple(Scanner *scanner, int depth, int *height)
{
    TypeList elements = {0};
    Buffer text = {0};
    const Type *type = NULL;
    buffer_puts(&text, "NamedTuple(");
    if (read_elements(scanner, depth, height, &elements, &text)) {
        buffer_putc(&text, ')');
        type = type_spelled(scanner->context, TYPE_TUPLE, text.data, text.length, elements.items,
                            elements.count);
    }
    vec_free(&elements);
    buffer_free(&text);
    return type;
}

typedef struct {
    const char *name;
    TypeKind kind;
    int element_count; /* 0 for any */
} Container;

static const Container containers[] = {
    {"", TYPE_TUPLE},       {"Tuple", TYPE_TUPLE},          {"Union", TYPE_UNION},
    {"List", TYPE_LIST, 1}, {"Optional", TYPE_OPTIONAL, 1}, {"Future", TYPE_FUTURE, 1},
    {"Dict", TYPE_DICT, 2},
};

static const Type *read_container(Scanner *scanner, const Container *container, int depth,
                                  int *height)
{
    Position start = scanner_position(scanner);
    if (!*container->name && is_digit(*skip_spaces(scanner->at + 1))) {
        diagnose_at(scanner->diagnostic, start,
                    "a shape with no dtype is from before PyTorch 0.4, which is too old to read");
        return NULL;
    }
    TypeList elements = {0};
    const Type *type = NULL;
    if (read_elements(scanner, depth, height, &elements, NULL)) {
        if (!container->element_count || elements.count == container->element_count)
            type =
                type_container(scanner->context, container->kind, elements.items, elements.count);
        else
            diagnose_at(scanner->diagnostic, start, "%s takes %s, not %d", container->name,
                        container->element_count == 1 ? "one type" : "two types", elements.count);
    }
    vec_free(&elements);
    return type;
}

/* A class, Enum<...>, RRef[...], or whatever else is only a name to us. */
static const Type *read_opaque(Scanner *scanner, const char *start, bool bracketed)
{
    if (bracketed) {
        char close = *scanner->at == '(' ? ')' : ']';
        Slice inside;
        do
            scanner->at++;
        while (scanner_balanced(scanner, &inside) && *scanner->at == ',');
        if (scanner->over_limit || !scanner_expect(scanner, close))
            return NULL;
    }
    Slice text = scanner_printable(scanner, slice_between(start, scanner->at));
    return type_spelled(scanner->context, TYPE_NAMED, text.start, text.length, NULL, 0);
}

static const Type *find_basic(Context *context, Slice name)
{
    static const struct {
        const char *name;
        TypeKind kind;
    } basics[] = {
        {"int", TYPE_INT},        {"float", TYPE_FLOAT},         {"bool", TYPE_BOOL},
        {"Scalar", TYPE_SCALAR},  {"Number", TYPE_SCALAR},       {"number", TYPE_SCALAR},
        {"str", TYPE_STRING},     {"string", TYPE_STRING},       {"Device", TYPE_DEVICE},
        {"NoneType", TYPE_NONE},  {"None", TYPE_NONE},           {"Function", TYPE_FUNCTION},
        {"Dynamic", TYPE_TENSOR}, {"UNKNOWN_TYPE", TYPE_TENSOR}, {"Any", TYPE_ANY},
    };
    for (int i = 0; i < COUNT_OF(basics); i++) {
        if (slice_is(name, basics[i].name))
            return type_basic(context, basics[i].kind);
    }
    if (slice_is(name, "Undefined") || slice_is(name, "UndefinedTensor"))
        return type_tensor(context, &(TensorType){.rank = RANK_UNKNOWN, .undefined = true});
    return NULL;
}

/* A class's name comes from file and folder names, so it can hold nearly anything. */
static bool continues_name(const char *at)
{
    if (is_word_character(*at))
        return true;
    if (*at == '\\')
        return at[1] == 'x'; /* an escaped control character */
    return !space_width(at) && !strchr("(\n,)[]{}?=%#;:\"'", *at);
}

static Slice scan_name(Scanner *scanner)
{
    const char *start = scanner->at, *at = start;
    if (!is_word_character(*at) && (!(*at & 0x80) || at[0] == '\xc2'))
        return (Slice){start, 0};
    while (continues_name(at))
        at++;
    scanner->at = at;
    return slice_between(start, at);
}

static const Type *find_known(Scanner *scanner, Slice name)
{
    const char *end = slice_end(name);
    if (*end == '(') {
        end += strcspn(end, ")\n");
        end += *end == ')';
    }
    const MapEntry *entry =
        map_find(&scanner->context->types, name.start, (size_t)(end - name.start));
    const Type *type = entry ? entry->pointer : NULL;
    if (!type || type->element_count)
        return NULL;
    scanner->at = end;
    return type;
}

static const Type *read_unsuffixed(Scanner *scanner, int depth, int *height)
{
    if (is_digit(scanner_peek(scanner)))
        return scanner_expected(scanner, "a type"), NULL;
    Slice name = scan_name(scanner);
    if (!name.length && *scanner->at != '(')
        return scanner_expected(scanner, "a type"), NULL;
    bool bracketed = *scanner->at == '(' || (scanner->at[0] == '[' && scanner->at[1] != ']' &&
                                             !starts_with(scanner->at, "[Undefined]"));
    const Type *type = bracketed && *scanner->at == '[' ? NULL : find_known(scanner, name);
    if (type)
        return type;

    size_t suffix = strlen("Tensor");
    bool unranked = name.length >= suffix && starts_with(slice_end(name) - suffix, "Tensor");
    Dtype dtype = dtype_from_name(name.start, name.length - (unranked ? suffix : 0));
    /* A later release's dtype is told by the sizes that follow it. */
    bool has_sizes =
        name.length && *scanner->at == '(' && (is_digit(scanner->at[1]) || scanner->at[1] == '*');
    if (dtype || slice_is(name, "Tensor") || has_sizes)
        return read_tensor(scanner, dtype, !unranked);
    if ((type = find_basic(scanner->context, name)))
        return type;
    if (bracketed && slice_is(name, "NamedTuple"))
        return read_named_tuple(scanner, depth, height);
    for (int i = 0; bracketed && i < COUNT_OF(containers); i++) {
        if (slice_is(name, containers[i].name))
            return read_container(scanner, &containers[i], depth, height);
    }
    return read_opaque(scanner, name.start, bracketed);
}

static const Type *read_type(Scanner *scanner, int depth, int *height)
{
    if (depth > NESTING_LIMIT)
        return scanner_refuse_nesting(scanner), NULL;
    const Type *type = read_unsuffixed(scanner, depth, height);
    if (type && type->kind == TYPE_TENSOR && scanner_accept_text(scanner, "[Undefined]")) {
        TensorType undefined = type->tensor;
        undefined.undefined = true;
        type = type_tensor(scanner->context, &undefined);
    }
    while (type) {
        TypeKind kind = *scanner->at == '?' ? TYPE_OPTIONAL : TYPE_LIST;
        if (kind == TYPE_LIST && !(scanner->at[0] == '[' && scanner->at[1] == ']'))
            break;
        if (depth + ++*height > NESTING_LIMIT)
            return scanner_refuse_nesting(scanner), NULL;
        scanner->at += kind == TYPE_LIST ? 2 : 1;
        type = type_container(scanner->context, kind, &type, 1);
    }
    return type;
}

const Type *syntax_type(Scanner *scanner)
{
    int height = 0;
    return read_type(scanner, 0, &height);
}
