/* Values as Python writes them: the constants of a graph, and the arguments of a call. */
#include <math.h>

#include "ir/text/syntax.h"

static bool read_datum(Scanner *scanner, Device tensor_device, int depth, Datum *datum);

bool syntax_number(Scanner *scanner, Datum *number)
{
    const char *start = scanner->at = skip_spaces(scanner->at);
    const char *digits = start + (*start == '-'), *end = digits;
    bool special = starts_with(digits, "inf") || starts_with(digits, "nan");
    if (!special && !is_digit(digits[*digits == '.']))
        return scanner_expected(scanner, "a number");
    while (is_digit(*end))
        end++;
    if (!special && *end != '.' && *end != 'e' && *end != 'E') {
        *number = datum_int(0);
        return scanner_integer(scanner, &number->integer.value);
    }
    char *stop;
    *number = datum_float(strtod(start, &stop));
    if (isinf(number->real) && !special)
        return scanner_refuse(scanner, "this number is too large for a float");
    scanner->at = stop;
    return true;
}

/* Up to `most` digits in `base`, which is 8 or 16. */
static int read_code(const char **at, int base, int most)
{
    char digits[4] = {0}, *end;
    memcpy(digits, *at, MIN(strspn(*at, "0123456789abcdefABCDEF"), (size_t)most));
    int code = (int)strtol(digits, &end, base);
    *at += end - digits;
    return code;
}

/* Where char is signed, PyTorch writes a byte past ASCII in negative octal digits, which fall below
 * '0': \0)+ is -61, or 0xc3. Gives 0 for any other text. */
static int read_negative_octal(const char *at)
{
    int code = 0;
    for (int i = 0; i < 3; i++) {
        if (at[i] > '0' || at[i] < '0' - 7)
            return 0;
        code = code * 8 + (at[i] - '0');
    }
    return code >= -128 ? code : 0;
}

/* `at` is just past a backslash. Gives the end of the escape. */
static const char *unescape(const char *at, Buffer *text)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    const char *letter = *at ? strchr(letters, *at) : NULL;
    if (letter) {
        buffer_putc(text, meanings[letter - letters]);
        return at + 1;
    }
    int negative = read_negative_octal(at);
    if (negative) {
        buffer_putc(text, (char)negative);
        return at + 3;
    }
    bool hex = at[0] == 'x';
    const char *end = at + hex;
    int code = read_code(&end, hex ? 16 : 8, hex ? 2 : 3) & 0xff;
    if (code == 0) { /* not an escape, or a NUL, which would end the string: left as it is */
        buffer_putc(text, '\\');
        return at;
    }
    /* PyTorch's octal escapes are bytes. Hexadecimal ones are Python's, and so are characters. */
    if (hex && code >= 0x80) {
        buffer_putc(text, (char)(0xc0 | code >> 6));
        code &= 0xbf;
    }
    buffer_putc(text, (char)code);
    return end;
}

/* Escapes can spell bytes that are not UTF-8. Those are kept as text, \xe9, which prints safely. */
static const char *intern_as_text(Context *context, const Buffer *bytes)
{
    Buffer text = {0};
    for (size_t at = 0, width; at < bytes->length; at += MAX(width, 1)) {
        width = utf8_width(bytes->data + at, bytes->length - at);
        if (width)
            buffer_append(&text, bytes->data + at, width);
        else
            buffer_printf(&text, "\\x%02x", (unsigned char)bytes->data[at]);
    }
    return context_take(context, &text);
}

static bool read_string(Scanner *scanner, DatumKind kind, Datum *datum)
{
    char quote = scanner_peek(scanner);
    if (quote != '"' && quote != '\'')
        return scanner_expected(scanner, "a string");
    Buffer *text = &scanner->context->scratch;
    buffer_truncate(text, 0);
    const char *at = scanner->at + 1;
    while (*at != quote) {
        if (!*at || *at == '\n')
            return diagnose_at(scanner->diagnostic, scanner_position(scanner),
                               "this string is not closed on its line");
        if (*at == '\\')
            at = unescape(at + 1, text);
        else
            buffer_putc(text, *at++);
    }
    bool has_escapes = memchr(scanner->at, '\\', (size_t)(at - scanner->at));
    scanner->at = at + 1;
    *datum = (Datum){
        kind, .text = has_escapes ? intern_as_text(scanner->context, text)
                                  : context_intern(scanner->context, text->data, text->length)};
    return true;
}

static bool read_items(Scanner *scanner, Device tensor_device, int depth, Datum *datum)
{
    if (depth == NESTING_LIMIT)
        return scanner_refuse_nesting(scanner);
    char open = *scanner->at++, close = open == '[' ? ']' : open == '(' ? ')' : '}';
    Arena *arena = &scanner->context->arena;
    *datum = datum_new_list(arena,
                            open == '['   ? DATUM_LIST
                            : open == '(' ? DATUM_TUPLE
                                          : DATUM_DICT,
                            0);
    while (!scanner_accept(scanner, close)) {
        for (int part = 0; part < (datum->kind == DATUM_DICT ? 2 : 1); part++) {
            Datum item = {0};
            if ((part && !scanner_expect(scanner, ':')) ||
                !read_datum(scanner, tensor_device, depth + 1, &item))
                return false;
            datum_append(arena, datum->list, item);
        }
        if (!scanner_accept(scanner, ','))
            return scanner_expect(scanner, close);
    }
    return true;
}

static bool diagnose_dtype(Scanner *scanner, Position position, Slice name)
{
    const char *names[DTYPE_COUNT - 1];
    for (int i = 0; i < COUNT_OF(names); i++)
        names[i] = dtype_name(dtype_from_code(i));
    diagnose_unknown(scanner->diagnostic, "dtype", scanner_intern(scanner, name),
                     &(StringList){names, COUNT_OF(names)});
    scanner->diagnostic->position = position;
    return false;
}

static bool read_tensor(Scanner *scanner, Device device, Datum *datum)
{
    Scanner start = *scanner, after_name = *scanner;
    Position position = scanner_position(scanner);
    Slice name = scanner_word(&after_name);
    if (!name.length || *after_name.at != '(')
        return scanner_expected(scanner, "an argument such as Float(6, 8), 3, 0.5, True or None");
    const Type *type = syntax_type(scanner);
    if (!type)
        return false;
    if (type->kind != TYPE_TENSOR || (!type->tensor.dtype && !slice_is(name, "Tensor")))
        return type->element_count ? scanner_expected(&start, "a tensor, or a list in brackets")
                                   : diagnose_dtype(scanner, position, name);

    bool sized = type->tensor.rank != RANK_UNKNOWN;
    for (int d = 0; d < type->tensor.rank; d++)
        sized &= type->tensor.sizes[d] >= 0;
    if (!sized)
        return diagnose_at(scanner->diagnostic, position,
                           "a call's tensor needs all its sizes, as in Float(6, 8)");
    Tensor *tensor = tensor_from_type(&scanner->context->arena, &type->tensor);
    if (!tensor_is_sane(tensor))
        return diagnose_at(scanner->diagnostic, position,
                           "this tensor is too large: its bytes cannot be counted in 62 bits");
    if (!type->tensor.device)
        tensor->device = device;
    *datum = datum_tensor(tensor);
    return true;
}

static bool read_datum(Scanner *scanner, Device tensor_device, int depth, Datum *datum)
{
    char next = scanner_peek(scanner);
    if (is_digit(next) || next == '-' || (next == '.' && is_digit(scanner->at[1])))
        return syntax_number(scanner, datum);
    if (next == '"' || next == '\'')
        return read_string(scanner, DATUM_STRING, datum);
    if (next == '[' || next == '(' || next == '{')
        return read_items(scanner, tensor_device, depth, datum);
    if (scanner_accept_text(scanner, "torch.device("))
        return read_string(scanner, DATUM_DEVICE, datum) && scanner_expect(scanner, ')');
    if (depth < NESTING_LIMIT && scanner_accept_text(scanner, "annotate("))
        return syntax_type(scanner) && scanner_expect(scanner, ',') &&
               read_datum(scanner, tensor_device, depth + 1, datum) && scanner_expect(scanner, ')');

    if (scanner_accept_word(scanner, "None"))
        *datum = datum_none();
    else if (scanner_accept_word(scanner, "True") || scanner_accept_word(scanner, "False"))
        *datum = datum_bool(next == 'T');
    else if (scanner_accept_word(scanner, "inf") || scanner_accept_word(scanner, "nan"))
        *datum = datum_float(next == 'i' ? INFINITY : NAN);
    else if (!tensor_device)
        return scanner_expected(scanner, "a value");
    else if (scanner_accept(scanner, '?'))
        *datum = (Datum){DATUM_UNKNOWN};
    else
        return read_tensor(scanner, tensor_device, datum);
    return true;
}

bool syntax_datum(Scanner *scanner, Device tensor_device, Datum *datum)
{
    return read_datum(scanner, tensor_device, 0, datum);
}
