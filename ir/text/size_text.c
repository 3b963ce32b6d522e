#include "ir/text/size_text.h"

#include "ir/formula.h"
#include "ir/graph.h"

enum { COMPARISON = 2, SUM, PRODUCT, NEGATION, POWER, PRINTED_LIMIT = 4096 };

static const struct {
    const char *text;
    FormulaOp op;
    int level;
} signs[] = {{"or ", FORMULA_OR, 0},         {"and ", FORMULA_AND, 1},
             {"==", FORMULA_EQ, COMPARISON}, {"!=", FORMULA_NE, COMPARISON},
             {"<=", FORMULA_LE, COMPARISON}, {">=", FORMULA_GE, COMPARISON},
             {"<", FORMULA_LT, COMPARISON},  {">", FORMULA_GT, COMPARISON},
             {"+", FORMULA_ADD, SUM},        {"-", FORMULA_SUB, SUM},
             {"**", FORMULA_POW, POWER},     {"*", FORMULA_MUL, PRODUCT},
             {"%", FORMULA_MOD, PRODUCT},    {"//", FORMULA_FLOOR_DIV, PRODUCT}};

/* Each folds its arguments from the left, the second with `op` and any others with `then`. */
static const struct {
    const char *opening;
    FormulaOp op, then;
} functions[] = {{"("},
                 {"Integer("},
                 {"Identity("},
                 {"Add(", FORMULA_ADD, FORMULA_ADD},
                 {"Mul(", FORMULA_MUL, FORMULA_MUL},
                 {"Min(", FORMULA_MIN, FORMULA_MIN},
                 {"min(", FORMULA_MIN, FORMULA_MIN},
                 {"Max(", FORMULA_MAX, FORMULA_MAX},
                 {"max(", FORMULA_MAX, FORMULA_MAX},
                 {"FloorDiv(", FORMULA_FLOOR_DIV},
                 {"CleanDiv(", FORMULA_FLOOR_DIV},
                 {"Mod(", FORMULA_MOD},
                 {"PythonMod(", FORMULA_MOD},
                 {"Pow(", FORMULA_POW},
                 {"PowByNatural(", FORMULA_POW},
                 {"ModularIndexing(", FORMULA_FLOOR_DIV, FORMULA_MOD}};

typedef struct {
    const char *at, *end;
    SizeFinder *find;
    void *state;
    int depth;
} Reader;

static bool accept(Reader *reader, const char *text)
{
    const char *at = reader->at = MIN(skip_spaces(reader->at), reader->end);
    bool found = at + strlen(text) <= reader->end && starts_with(at, text);
    reader->at += found ? strlen(text) : 0;
    return found;
}

/* Unknown where Python would give a fraction, or a number too large for us. */
static Datum apply(FormulaOp op, Datum a, Datum b)
{
    if (op == FORMULA_OR || op == FORMULA_AND)
        return formula_apply(op, datum_convert(a, DTYPE_BOOL), datum_convert(b, DTYPE_BOOL));
    /* What a symbol is now is no reason to refuse it as a divisor. */
    if (a.kind && b.integer.expr && (op == FORMULA_FLOOR_DIV || op == FORMULA_MOD))
        return datum_size(
            size_apply(op == FORMULA_MOD ? EXPR_MOD : EXPR_FLOOR_DIV, a.integer, b.integer));
    double rough = formula_apply_real(op, (double)a.integer.value, (double)b.integer.value);
    bool is_whole = op != FORMULA_POW || (!b.integer.expr && b.integer.value >= 0);
    return op && is_whole && fabs(rough) < 0x1p63 ? formula_apply(op, a, b) : (Datum){0};
}

static Datum read_level(Reader *reader, int level);

static Datum read_name(Reader *reader)
{
    const char *start = reader->at;
    for (int depth = 0; reader->at < reader->end; reader->at++) {
        bool opens = *reader->at == '(' || *reader->at == '[';
        if (!depth && !opens && !is_word_character(*reader->at) && *reader->at != '.')
            break;
        depth += opens - (*reader->at == ')' || *reader->at == ']');
    }
    Slice name = slice_between(start, reader->at);
    if (name.length > strlen("Symbol('')") && starts_with(start, "Symbol('"))
        name = (Slice){start + strlen("Symbol('"), strcspn(start + strlen("Symbol('"), "')")};
    Size size = {0};
    for (const char *at = start; at < reader->at && is_digit(*start); at++) {
        if (!is_digit(*at) || __builtin_mul_overflow(size.value, 10, &size.value) ||
            __builtin_add_overflow(size.value, *at - '0', &size.value))
            return (Datum){0};
    }
    bool is_known = name.length && (is_digit(*start) || reader->find(reader->state, name, &size));
    return is_known ? datum_size(size) : (Datum){0};
}

static Datum read_operand(Reader *reader)
{
    if (accept(reader, "-"))
        return apply(FORMULA_SUB, datum_int(0), read_level(reader, NEGATION));
    if (accept(reader, "not "))
        return apply(FORMULA_EQ, datum_int(0), read_level(reader, COMPARISON));
    for (int i = 0; i < COUNT_OF(functions); i++) {
        if (!accept(reader, functions[i].opening))
            continue;
        Datum value = read_level(reader, 0);
        for (FormulaOp op = functions[i].op; accept(reader, ","); op = functions[i].then)
            value = apply(op, value, read_level(reader, 0));
        return accept(reader, ")") ? value : (Datum){0};
    }
    return read_name(reader);
}

/* With the signs of that level and above. */
static Datum read_level(Reader *reader, int level)
{
    Datum value = reader->depth++ < NESTING_LIMIT ? read_operand(reader) : (Datum){0}, last = {0};
    for (int i = 0; value.kind && i < COUNT_OF(signs); i++) {
        int own = signs[i].level;
        if (own < level || !accept(reader, signs[i].text))
            continue;
        Datum next = read_level(reader, own + (own != POWER));
        /* a < b < c compares b twice. */
        value = own == COMPARISON && last.kind
                    ? apply(FORMULA_AND, value, apply(signs[i].op, last, next))
                    : apply(signs[i].op, value, next);
        last = own == COMPARISON ? next : (Datum){0};
        i = -1;
    }
    reader->depth--;
    return value;
}

bool size_parse_with(SizeFinder *find, void *state, Slice text, Size *size)
{
    Reader reader = {text.start, slice_end(text), find, state};
    Datum value = read_level(&reader, 0);
    *size = value.integer;
    return value.kind && reader.at == reader.end;
}

static bool find_symbol(void *state, Slice name, Size *size)
{
    SizeScope *scope = state;
    MapEntry *entry = map_insert(&scope->named, name.start, name.length);
    if (!entry->pointer) {
        entry->pointer = size_new_symbol(scope, GUESSED_SIZE, ANY_NUMBER).expr;
        ((SizeExpr *)entry->pointer)->name = entry->key;
    }
    *size = size_of_expr(entry->pointer);
    return true;
}

bool size_parse(SizeScope *scope, Slice text, Size *size)
{
    return size_parse_with(find_symbol, scope, text, size) || !find_symbol(scope, text, size);
}

typedef struct {
    SymbolPrinter *print_symbol;
    const void *state;
    Buffer *out;
    size_t end;
} Printer;

/* In parentheses if it binds less than `least`. A quotient binds less than a product here, so that
 * (a // 2)*b cannot be misread. */
static void print_expr(const Printer *printer, const SizeExpr *expr, int least, int depth)
{
    static const struct {
        char before[4], between[5];
        int level;
    } spellings[] = {[EXPR_ADD] = {"", " + ", 1},        [EXPR_SUB] = {"", " - ", 1},
                     [EXPR_FLOOR_DIV] = {"", " // ", 2}, [EXPR_MOD] = {"", " % ", 2},
                     [EXPR_MUL] = {"", "*", 3},          [EXPR_MIN] = {"min", ", ", -1},
                     [EXPR_MAX] = {"max", ", ", -1}};
    Buffer *out = printer->out;
    int level = spellings[expr->op].level;
    if (expr->op == EXPR_CONSTANT) {
        buffer_int(out, expr->value);
    } else if (expr->op == EXPR_SYMBOL) {
        printer->print_symbol(printer->state, expr, out);
    } else if (depth == NESTING_LIMIT || out->length > printer->end) {
        buffer_puts(out, "...");
    } else {
        bool negates = expr->op == EXPR_MUL && size_same(size_of_expr(expr->left), size_of(-1));
        buffer_printf(out, "%s%s", spellings[expr->op].before, level < least ? "(" : "");
        if (!negates)
            print_expr(printer, expr->left, MAX(level, 0), depth + 1);
        buffer_puts(out, negates ? "-" : spellings[expr->op].between);
        print_expr(printer, expr->right, level == 2 ? 4 : level + 1, depth + 1);
        buffer_puts(out, level < least ? ")" : "");
    }
}

void size_print_with(SymbolPrinter *print_symbol, const void *state, Size size, Buffer *out)
{
    if (size.expr)
        print_expr(&(Printer){print_symbol, state, out, out->length + PRINTED_LIMIT}, size.expr, 0,
                   0);
    else
        buffer_int(out, size.value);
}

static void print_name(const void *state, const SizeExpr *symbol, Buffer *out)
{
    (void)state;
    buffer_puts(out, symbol->name);
}

void size_print(Size size, Buffer *out)
{
    size_print_with(print_name, NULL, size, out);
}
