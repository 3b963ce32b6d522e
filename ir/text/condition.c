#include "ir/text/condition.h"

#include <ctype.h>

#include "ir/graph.h"

typedef struct {
    const char *at;
    ConditionNames names;
    int depth;
    bool is_known;
} Reader;

typedef enum { OR, AND, EQ, NE, LE, GE, LT, GT, ADD, SUB, MUL, DIV, MOD, SIGN_COUNT } Sign;

enum { LOOSEST, COMPARISON = 2, OPERAND = 5 };

static const struct {
    const char *text;
    int level;
} signs[SIGN_COUNT] = {{"or ", 0}, {"and ", 1}, {"==", 2}, {"!=", 2}, {"<=", 2},
                       {">=", 2},  {"<", 2},    {">", 2},  {"+", 3},  {"-", 3},
                       {"*", 4},   {"//", 4},   {"%", 4}};

static bool accept(Reader *reader, const char *text)
{
    bool found = starts_with(reader->at = skip_spaces(reader->at), text);
    reader->at += found ? strlen(text) : 0;
    return found;
}

static int64_t give_up(Reader *reader)
{
    reader->is_known = false;
    return 0;
}

static int64_t apply(Reader *reader, Sign sign, int64_t a, int64_t b)
{
    const bool truths[] = {a || b, a && b, a == b, a != b, a <= b, a >= b, (a < b), (a > b)};
    int64_t result = 0;
    if (sign <= GT)
        return truths[sign];
    if (sign >= DIV && b > 0)
        return sign == DIV ? a / b - (a % b < 0) : a % b + (a % b < 0 ? b : 0);
    bool fails = sign == ADD   ? __builtin_add_overflow(a, b, &result)
                 : sign == SUB ? __builtin_sub_overflow(a, b, &result)
                               : sign != MUL || __builtin_mul_overflow(a, b, &result);
    return fails ? give_up(reader) : result;
}

static int64_t read_level(Reader *reader, int level);

static int64_t read_until(Reader *reader, const char *close)
{
    int64_t value = read_level(reader, LOOSEST);
    return accept(reader, close) ? value : give_up(reader);
}

/* Export names the placeholder of L['batch']['ids'][0] batch_ids_0, and that of L['kwargs']['a'] a.
 */
static Datum find_input(Reader *reader)
{
    Buffer name = {0};
    size_t second = 0;
    while (!starts_with(reader->at, ".size()") && (accept(reader, "[") || accept(reader, "."))) {
        buffer_puts(&name, name.length ? "_" : "");
        second = second ? second : name.length;
        for (accept(reader, "'"); is_word_character(*reader->at); reader->at++)
            buffer_putc(&name, (char)tolower((unsigned char)*reader->at));
        accept(reader, "'");
        accept(reader, "]");
    }
    Datum found = reader->names.find(reader->names.state, buffer_text(&name));
    if (!found.kind && second)
        found = reader->names.find(reader->names.state, name.data + second);
    buffer_free(&name);
    return found;
}

static int64_t read_name(Reader *reader)
{
    Datum found = accept(reader, "L") ? find_input(reader) : (Datum){0};
    if (found.kind == DATUM_INT || found.kind == DATUM_BOOL)
        return found.integer.value;
    int64_t dim = accept(reader, ".size()[") ? read_until(reader, "]") : -1;
    return found.kind == DATUM_TENSOR && dim >= 0 && dim < found.tensor->rank
               ? found.tensor->sizes[dim].value
               : give_up(reader);
}

static int64_t read_operand(Reader *reader)
{
    if (accept(reader, "("))
        return read_until(reader, ")");
    if (accept(reader, "-"))
        return apply(reader, SUB, 0, read_level(reader, OPERAND));
    if (accept(reader, "not "))
        return !read_level(reader, COMPARISON);
    bool is_least = accept(reader, "min(");
    if (is_least || accept(reader, "max(")) {
        int64_t a = read_until(reader, ","), b = read_until(reader, ")");
        return is_least ? MIN(a, b) : MAX(a, b);
    }
    return is_digit(*reader->at) ? strtoll(reader->at, (char **)&reader->at, 10)
                                 : read_name(reader);
}

static Sign accept_sign(Reader *reader, int level)
{
    Sign sign = OR;
    while (sign < SIGN_COUNT && !(signs[sign].level == level && accept(reader, signs[sign].text)))
        sign++;
    return sign;
}

static int64_t read_level(Reader *reader, int level)
{
    if (!reader->is_known || reader->depth == NESTING_LIMIT)
        return give_up(reader);
    reader->depth++;
    int64_t value = level == OPERAND ? read_operand(reader) : read_level(reader, level + 1);
    int64_t last = value;
    bool is_first = true;
    for (Sign sign; (sign = accept_sign(reader, level)) < SIGN_COUNT; is_first = false) {
        int64_t next = read_level(reader, level + 1);
        /* a < b < c compares b twice. */
        value = level == COMPARISON ? (is_first || value) && apply(reader, sign, last, next)
                                    : apply(reader, sign, value, next);
        last = next;
    }
    reader->depth--;
    return value;
}

Datum condition_evaluate(const char *text, ConditionNames names)
{
    Reader reader = {text, names, .is_known = true};
    int64_t value = read_level(&reader, LOOSEST);
    return reader.is_known && !*reader.at ? datum_int(value) : (Datum){0};
}
