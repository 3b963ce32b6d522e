#include "analysis/explain/fusion/respell.h"

#include <ctype.h>

static const Respelling table[] = {
    {"aten::rsub", "add(neg(self), other, 1)", "write -x + c for c - x", "alpha", 1},
    {"aten::square", "mul(self, self)", "write x * x for x.square()"},
    {"aten::pow", "mul(self, self)", "write x * x for x ** 2", "exponent", 2},
    {"aten::true_divide", "div(self, other)", "write x / y for true_divide"},
    {"aten::clamp_min", "clamp(self, min, None)", "write x.clamp(min=c) for x.clamp_min(c)"},
    {"aten::clamp_max", "clamp(self, None, max)", "write x.clamp(max=c) for x.clamp_max(c)"},
    {"aten::maximum", "max(self, other)", "write torch.max(x, y) for torch.maximum(x, y)"},
    {"aten::minimum", "min(self, other)", "write torch.min(x, y) for torch.minimum(x, y)"},
    {"aten::masked_fill", "where(mask, value, self)",
     "write torch.where(mask, c, x) for x.masked_fill(mask, c)"},
    {"aten::addcdiv", "add(self, div(tensor1, tensor2), value)",
     "write x + value * (a / b) for addcdiv"},
    {"aten::hypot", "sqrt(add(mul(self, self), mul(other, other), 1))",
     "write torch.sqrt(x * x + y * y) for hypot, if the squares cannot overflow"},
    {"aten::selu", "elu(self, 1.6732632423543772, 1.0507009873554805, 1)",
     "write 1.0507009873554805 * F.elu(x, 1.6732632423543772) for selu"},
    {"aten::log_sigmoid", "neg(softplus(neg(self), 1, 20))",
     "write -F.softplus(-x) for logsigmoid"},
    {"aten::logical_not", "eq(self, 0)", "write x == 0 for logical_not"},
    {"aten::bitwise_not", "eq(self, 0)", "write mask == 0 for ~mask"},
    {"aten::logical_and", "__and__(self, other)", "write a & b for logical_and"},
    {"aten::logical_or", "__or__(self, other)", "write a | b for logical_or"},
    {"aten::logical_xor", "__xor__(self, other)", "write a ^ b for logical_xor"},
    {"aten::bitwise_and", "__and__(self, other)", "write a & b for bitwise_and"},
    {"aten::bitwise_or", "__or__(self, other)", "write a | b for bitwise_or"},
    {"aten::bitwise_xor", "__xor__(self, other)", "write a ^ b for bitwise_xor"},
    {"aten::to", "type_as(self, other)", "write x.type_as(y) for x.to(y)", "copy", 0,
     .hides_alias = true},
    {"aten::dropout", "self", "leave out the dropout, which does nothing outside training", "train",
     0},
    {"aten::contiguous", "self", "leave out .contiguous(): for these calls it does nothing",
     .if_idle = true},
};

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '.')
        length++;
    return length;
}

/* Whether the node has every argument that the spelling names. */
static bool has_arguments(const Graph *graph, NodeId node, const char *text)
{
    for (size_t length = 0; *(text += strspn(text, "(), ")); text += length) {
        length = word_length(text);
        if (islower((unsigned char)*text) && text[length] != '(' &&
            !node_argument(graph, node, context_intern(graph->context, text, length)))
            return false;
    }
    return true;
}

const Respelling *respelling_find(const Graph *graph, NodeId node)
{
    if (node_output_count(graph, node) != 1 || node_argument(graph, node, "out"))
        return NULL;
    for (const Respelling *row = table; row < table + COUNT_OF(table); row++) {
        if (strcmp(row->op, node_op_name(graph, node)) == 0 &&
            has_arguments(graph, node, row->spelling) &&
            (!row->argument ||
             value_is_number(graph, node_argument(graph, node, row->argument), row->required)))
            return row;
    }
    return NULL;
}

static ValueId build_spelling(Builder builder, const char **text)
{
    enum { OPERAND_LIMIT = 4 };
    Context *context = builder.graph->context;
    *text += strspn(*text, ", ");
    const char *word = context_intern(context, *text, word_length(*text));
    *text += strlen(word);
    if (strcmp(word, "None") == 0)
        return build_constant(builder, datum_none(), NULL);
    if (isdigit((unsigned char)*word))
        return strchr(word, '.') ? build_constant(builder, datum_float(strtod(word, NULL)), NULL)
                                 : build_int(builder, strtol(word, NULL, 10));
    if (**text != '(')
        return node_argument(builder.graph, builder.origin, word);
    ValueId operands[OPERAND_LIMIT + 1] = {0};
    ++*text;
    for (int i = 0; i < OPERAND_LIMIT && **text != ')'; i++)
        operands[i] = build_spelling(builder, text);
    ++*text;
    return build_op(builder, context_printf(context, "aten::%s", word),
                    type_basic(context, TYPE_TENSOR), operands);
}

void respelling_apply(const Respelling *respelling, Graph *graph, NodeId node)
{
    const char *text = respelling->spelling;
    node_replace(graph, node, build_spelling(builder_before(graph, node), &text));
}
