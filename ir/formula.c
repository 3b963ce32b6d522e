/* Parsing formulas, by precedence climbing. */
#include "ir/formula.h"

#include <ctype.h>

static const struct {
    const char *spelling;
    int arity;
    int precedence; /* of an infix operator, as in C */
} ops[FORMULA_OP_COUNT] = {[FORMULA_SELECT] = {"select", 3},
                           [FORMULA_NEG] = {"-", 1},
                           [FORMULA_NOT] = {"~", 1},
                           [FORMULA_OR] = {"|", 2, 1},
                           [FORMULA_XOR] = {"^", 2, 2},
                           [FORMULA_AND] = {"&", 2, 3},
                           [FORMULA_EQ] = {"==", 2, 4},
                           [FORMULA_NE] = {"!=", 2, 4},
                           [FORMULA_LT] = {"<", 2, 5},
                           [FORMULA_LE] = {"<=", 2, 5},
                           [FORMULA_GT] = {">", 2, 5},
                           [FORMULA_GE] = {">=", 2, 5},
                           [FORMULA_SHL] = {"<<", 2, 6},
                           [FORMULA_SHR] = {">>", 2, 6},
                           [FORMULA_ADD] = {"+", 2, 7},
                           [FORMULA_SUB] = {"-", 2, 7},
                           [FORMULA_MUL] = {"*", 2, 8},
                           [FORMULA_DIV] = {"/", 2, 8},
#define X(name, spelling, operand_count) [FORMULA_##name] = {spelling, operand_count},
                           FORMULA_FUNCTIONS(X)
#undef X
};

const char *formula_op_spelling(FormulaOp op)
{
    return ops[op].spelling;
}

int formula_op_arity(FormulaOp op)
{
    return ops[op].arity;
}

typedef struct {
    Arena *arena;
    const char *at;
    const char *const *names;
    int name_count;
    bool failed;
} Parser;

static const Formula *parse_choice(Parser *parser);

static const Formula *make(Parser *parser, Formula formula)
{
    return arena_copy(parser->arena, &formula, sizeof formula);
}

static bool accept(Parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " ");
    if (strncmp(parser->at, token, strlen(token)) != 0)
        return false;
    parser->at += strlen(token);
    return true;
}

static void expect(Parser *parser, const char *token)
{
    parser->failed |= !accept(parser, token);
}

static bool is_word(const char *word, size_t length, const char *name)
{
    return name && strncmp(word, name, length) == 0 && name[length] == '\0';
}

static const Formula *parse_call(Parser *parser, const char *word, size_t length)
{
    Formula call = {FORMULA_ABS};
    while (call.op + 1 < FORMULA_OP_COUNT && !is_word(word, length, ops[call.op].spelling))
        call.op++;
    parser->failed |= !is_word(word, length, ops[call.op].spelling);
    for (int i = 0; i < ops[call.op].arity && !parser->failed; i++) {
        call.operands[i] = parse_choice(parser);
        expect(parser, i + 1 < ops[call.op].arity ? "," : ")");
    }
    return make(parser, call);
}

static const Formula *parse_argument(Parser *parser, const char *word, size_t length)
{
    Formula leaf = {FORMULA_ARGUMENT};
    while (leaf.argument < parser->name_count &&
           !is_word(word, length, parser->names[leaf.argument]))
        leaf.argument++;
    parser->failed |= leaf.argument == parser->name_count;
    if (accept(parser, "== None")) {
        leaf.op = FORMULA_IS_NONE;
    } else if (accept(parser, "== '")) {
        leaf.op = FORMULA_IS_TEXT;
        leaf.text = arena_string(parser->arena, parser->at, strcspn(parser->at, "'"));
        parser->at += strlen(leaf.text);
        expect(parser, "'");
    }
    return make(parser, leaf);
}

static const Formula *parse_operand(Parser *parser)
{
    for (FormulaOp op = FORMULA_NEG; op <= FORMULA_NOT; op++) {
        if (accept(parser, ops[op].spelling))
            return make(parser, (Formula){op, .operands = {parse_operand(parser)}});
    }
    if (accept(parser, "(")) {
        const Formula *inner = parse_choice(parser);
        expect(parser, ")");
        return inner;
    }
    const char *word = parser->at;
    if (isdigit((unsigned char)*word) || strncmp(word, "INFINITY", 8) == 0) {
        char *end;
        double number = strtod(word, &end);
        parser->at = end;
        bool whole = word + strspn(word, "0123456789") == end;
        Datum datum = whole ? datum_int((int64_t)number) : datum_float(number);
        return make(parser, (Formula){FORMULA_NUMBER, .number = datum});
    }
    while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
        parser->at++;
    size_t length = (size_t)(parser->at - word);
    return accept(parser, "(") ? parse_call(parser, word, length)
                               : parse_argument(parser, word, length);
}

/* The longest infix operator that comes next. With none, an op whose precedence is zero. */
static FormulaOp peek_infix(Parser *parser)
{
    parser->at += strspn(parser->at, " ");
    FormulaOp found = FORMULA_ARGUMENT;
    for (FormulaOp op = FORMULA_ADD; op <= FORMULA_GE; op++) {
        size_t length = strlen(ops[op].spelling);
        if (strncmp(parser->at, ops[op].spelling, length) == 0 && (!found || length > 1))
            found = op;
    }
    return found;
}

static const Formula *parse_infix(Parser *parser, int above)
{
    const Formula *left = parse_operand(parser);
    for (FormulaOp op; !parser->failed && ops[op = peek_infix(parser)].precedence > above;) {
        expect(parser, ops[op].spelling);
        const Formula *right = parse_infix(parser, ops[op].precedence);
        left = make(parser, (Formula){op, .operands = {left, right}});
    }
    return left;
}

static const Formula *parse_choice(Parser *parser)
{
    Formula choice = {FORMULA_SELECT, .operands = {parse_infix(parser, 0)}};
    if (!accept(parser, "?"))
        return choice.operands[0];
    choice.operands[1] = parse_choice(parser);
    expect(parser, ":");
    choice.operands[2] = parse_choice(parser);
    return make(parser, choice);
}

const Formula *formula_parse(Arena *arena, const char *text, const char *const *names, int count)
{
    Parser parser = {arena, text, names, count, false};
    const Formula *formula = parse_choice(&parser);
    return parser.failed || *parser.at ? NULL : formula;
}
