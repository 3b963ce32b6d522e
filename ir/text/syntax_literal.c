/* The values of attributes.
 *
 * PyTorch prints whatever an attribute holds with that thing's own printer, so there is no one
 * grammar. A value's extent is found by its brackets alone. It is then tried as a tensor, as a
 * Python value and as types, and what is none of these is kept as text. */
#include <math.h>
#include <stdio.h>

#include "ir/text/syntax.h"

typedef struct {
    Datum elements[SMALL_TENSOR_LIMIT];
    int count;
    TensorType type;
    int64_t sizes[RANK_LIMIT];
    bool guessed;
    Rounding rounding;
} Printout;

/* The "[ " of a closing `[ CPUFloatType{2,3} ]`, or NULL. */
static const char *find_trailer(Slice text)
{
    if (text.length < 2 || !starts_with(slice_end(text) - 2, " ]") || *text.start == '"')
        return NULL;
    const char *open = slice_find(text, "[ ");
    const char *brace = open ? slice_find(slice_between(open, slice_end(text)), "{") : NULL;
    return brace && slice_find(slice_between(open, brace), "Type") ? open : NULL;
}

/* The name is a backend, a dtype and "Type", once also inside Variable[...]. */
static bool read_trailer(Scanner *scanner, Printout *printout)
{
    scanner_accept(scanner, '[');
    scanner_accept_text(scanner, "Variable[");
    bool cuda = scanner_accept_text(scanner, "CUDA");
    if (!cuda && !scanner_accept_text(scanner, "CPU"))
        return false;
    Slice name = scanner_word(scanner);
    TensorType *type = &printout->type;
    type->dtype = dtype_from_name(name.start, name.length - MIN(name.length, strlen("Type")));
    type->device = cuda ? DEVICE_CUDA : DEVICE_CPU;
    scanner_accept(scanner, ']');
    if (!type->dtype || !scanner_accept(scanner, '{'))
        return false;
    while (type->rank < RANK_LIMIT && is_digit(scanner_peek(scanner))) {
        if (!scanner_integer(scanner, &printout->sizes[type->rank++]))
            return false;
        scanner_accept(scanner, ',');
    }
    return scanner_accept(scanner, '}');
}

/* Numbers in rows that were joined. `(2,.,.) =` opens a matrix, and `0.01 *` scales one. */
static bool read_elements(Scanner *scanner, const char *end, Printout *printout)
{
    double scale = 1;
    while (scanner_peek(scanner), scanner->at < end) {
        Datum number;
        if (scanner_accept(scanner, '(')) {
            scanner->at += strspn(scanner->at, "0123456789,.");
            if (!scanner_accept_text(scanner, ") ="))
                return false;
            scale = 1;
        } else if (printout->count == SMALL_TENSOR_LIMIT || !syntax_number(scanner, &number)) {
            return false;
        } else if (scanner_accept(scanner, '*')) {
            scale = datum_real(number);
        } else {
            if (scale != 1 || (number.kind == DATUM_FLOAT && isfinite(number.real)))
                printout->rounding = ROUNDING_FOUR_PLACES;
            printout->elements[printout->count++] =
                scale == 1 ? number : datum_float(datum_real(number) * scale);
        }
    }
    return true;
}

static bool holds_exactly(const TensorType *type, int count)
{
    int64_t product = 1;
    for (int d = 0; d < type->rank; d++) {
        if (type->sizes[d] < 0 || __builtin_mul_overflow(product, type->sizes[d], &product))
            return false;
    }
    return type->rank != RANK_UNKNOWN && product == count;
}

static bool has_six_digits(double number)
{
    char shorter[32];
    snprintf(shorter, sizeof shorter, "%.5g", number);
    return isfinite(number) && strtod(shorter, NULL) != number;
}

/* {9}, whose dtype and rank only the value's type can tell. */
static bool read_single(Scanner *scanner, const TensorType *declared, Printout *printout)
{
    Datum *number = &printout->elements[printout->count++];
    if (!scanner_accept(scanner, '{') || !syntax_number(scanner, number) ||
        !scanner_accept(scanner, '}'))
        return false;
    TensorType *type = &printout->type;
    type->dtype = declared->dtype;
    if (!type->dtype)
        type->dtype = number->kind == DATUM_INT ? DTYPE_LONG : DTYPE_DOUBLE;
    if (number->kind == DATUM_FLOAT && has_six_digits(number->real))
        printout->rounding = ROUNDING_SIX_DIGITS;
    printout->guessed = !declared->dtype || declared->rank == RANK_UNKNOWN;
    for (; type->rank < declared->rank; type->rank++)
        printout->sizes[type->rank] = 1;
    return true;
}

static Datum make_tensor(Context *context, const TensorType *declared, Printout *printout)
{
    TensorType *type = &printout->type;
    if (!holds_exactly(type, printout->count))
        return (Datum){DATUM_UNKNOWN};
    if (declared->rank == type->rank && holds_exactly(declared, printout->count))
        type->strides = declared->strides;
    type->requires_grad = declared->requires_grad;
    type->device = declared->device ? declared->device : type->device;

    Datum *elements = ARENA_NEW(&context->arena, Datum, printout->count);
    for (int i = 0; i < printout->count; i++) {
        elements[i] = datum_convert(printout->elements[i], type->dtype);
        if (elements[i].kind == DATUM_UNKNOWN)
            return elements[i];
    }
    Tensor *tensor = tensor_from_type(&context->arena, type);
    tensor->elements = elements;
    tensor->guessed = printout->guessed;
    tensor->storage->read_only = true;
    return tensor_is_sane(tensor) ? datum_tensor(tensor) : (Datum){DATUM_UNKNOWN};
}

/* Whether the text is a tensor. If its elements cannot be made out, the datum is left unknown. */
static bool try_tensor(Scanner *scanner, Slice text, const Type *type, Literal *tensor)
{
    const char *trailer = find_trailer(text);
    bool single = *text.start == '{' && text.length > 2 && !slice_find(text, ":");
    if (!trailer && !single)
        return slice_is(text, "<Tensor>");

    const TensorType unknown = {.rank = RANK_UNKNOWN};
    const TensorType *declared = type && type->kind == TYPE_TENSOR ? &type->tensor : &unknown;
    Printout printout = {.type.sizes = printout.sizes};
    if (trailer ? read_elements(scanner, trailer, &printout) && read_trailer(scanner, &printout)
                : read_single(scanner, declared, &printout))
        tensor->datum = make_tensor(scanner->context, declared, &printout);
    tensor->rounding = tensor->datum.kind ? printout.rounding : ROUNDING_NONE;
    return true;
}

static bool is_at_end(Scanner *scanner, Slice text)
{
    return skip_spaces(scanner->at) == skip_spaces(slice_end(text));
}

/* Any word would pass for the name of a class, so some type must be one that we know. */
static const Literal *try_types(Scanner *scanner, Slice text)
{
    VEC(const Type *) types = {0};
    bool is_list = scanner_accept(scanner, '['), known = false;
    const Type *type;
    while ((type = syntax_type(scanner))) {
        vec_push(&types, type);
        known |= type->kind != TYPE_NAMED;
        if (!is_list || !scanner_accept(scanner, ','))
            break;
    }
    const Literal *literal = NULL;
    if (type && known && (!is_list || scanner_accept(scanner, ']')) && is_at_end(scanner, text))
        literal = is_list ? literal_type_list(scanner->context, types.items, types.count)
                          : literal_type(scanner->context, type);
    vec_free(&types);
    return literal;
}

static const Literal *classify(Scanner *scanner, Slice text, const Type *type)
{
    const char *padded = scanner->at;
    scanner->at = text.start;
    Literal model = {LITERAL_OPAQUE};
    Datum datum = {DATUM_UNKNOWN};
    if (try_tensor(scanner, text, type, &model)) {
        model.kind = LITERAL_TENSOR;
        text = slice_between(padded, slice_end(text)); /* its first column may be padded */
    } else if (syntax_datum(scanner, NULL, &datum) && is_at_end(scanner, text)) {
        model = (Literal){LITERAL_DATUM, .datum = datum};
    } else if (!scanner->over_limit) {
        scanner->at = text.start;
        const Literal *types = try_types(scanner, text);
        if (types)
            return types;
    }
    if (scanner->over_limit)
        return NULL;
    text = scanner_printable(scanner, text);
    return literal_intern(scanner->context, text.start, text.length, model);
}

const Literal *syntax_literal(Scanner *scanner, const Type *type)
{
    const char *start = scanner->at;
    Slice text;
    if (scanner_peek(scanner) == '&' || starts_with(scanner->at, "..."))
        return scanner_expected(scanner, "a value"), NULL;
    if (!scanner_balanced(scanner, &text))
        return NULL;
    const Literal *literal = literal_find(scanner->context, text.start, text.length);
    if (literal)
        return literal;
    Scanner inside = *scanner;
    inside.at = start;
    return classify(&inside, text, type);
}
