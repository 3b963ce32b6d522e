#include "analysis/explain/fusion/respell.h"

#include "ir/decomposition.h"

static const Respelling table[] = {
    {"aten::rsub", "-self + other", "write -x + c for c - x", "alpha == 1"},
    {"aten::square", "self * self", "write x * x for x.square()"},
    {"aten::pow", "self * self", "write x * x for x ** 2", "exponent == 2"},
    {"aten::true_divide", "self / other", "write x / y for true_divide"},
    {"aten::clamp_min", "clamp(self, min, None)", "write x.clamp(min=c) for x.clamp_min(c)"},
    {"aten::clamp_max", "clamp(self, None, max)", "write x.clamp(max=c) for x.clamp_max(c)"},
    {"aten::maximum", "max(self, other)", "write torch.max(x, y) for torch.maximum(x, y)"},
    {"aten::minimum", "min(self, other)", "write torch.min(x, y) for torch.minimum(x, y)"},
    {"aten::masked_fill", "where(mask, value, self)",
     "write torch.where(mask, c, x) for x.masked_fill(mask, c)"},
    {"aten::addcdiv", "add(self, tensor1 / tensor2, value)",
     "write x + value * (a / b) for addcdiv"},
    {"aten::hypot", "sqrt(self * self + other * other)",
     "write torch.sqrt(x * x + y * y) for hypot, if the squares cannot overflow"},
    {"aten::selu", "elu(self, 1.6732632423543772, 1.0507009873554805, 1)",
     "write 1.0507009873554805 * F.elu(x, 1.6732632423543772) for selu"},
    {"aten::log_sigmoid", "-softplus(-self, 1, 20)", "write -F.softplus(-x) for logsigmoid"},
    {"aten::logical_not", "self == 0", "write x == 0 for logical_not"},
    {"aten::bitwise_not", "self == 0", "write mask == 0 for ~mask"},
    {"aten::logical_and", "self & other", "write a & b for logical_and"},
    {"aten::logical_or", "self | other", "write a | b for logical_or"},
    {"aten::logical_xor", "__xor__(self, other)", "write a ^ b for logical_xor"},
    {"aten::bitwise_and", "self & other", "write a & b for bitwise_and"},
    {"aten::bitwise_or", "self | other", "write a | b for bitwise_or"},
    {"aten::bitwise_xor", "__xor__(self, other)", "write a ^ b for bitwise_xor"},
    {"aten::to", "type_as(self, other)", "write x.type_as(y) for x.to(y)",
     "copy == False & other != None", .hides_alias = true},
    {"aten::dropout", "input", "leave out the dropout, which does nothing outside training",
     "train == False"},
    {"aten::contiguous", "self", "leave out .contiguous(): for these calls it does nothing",
     .if_idle = true},
};

const Respelling *respelling_find(const Graph *graph, NodeId node)
{
    if (node_output_count(graph, node) != 1 || node_argument(graph, node, "out"))
        return NULL;
    for (const Respelling *row = table; row < table + COUNT_OF(table); row++) {
        if (strcmp(row->op, node_op_name(graph, node)) == 0 &&
            decomposition_holds(graph, node, row->condition))
            return row;
    }
    return NULL;
}

void respelling_apply(const Respelling *respelling, Graph *graph, NodeId node)
{
    ValueId results[RESULT_LIMIT];
    decomposition_build(builder_before(graph, node), (Decomposed){node_overload(graph, node)},
                        respelling->spelling, results);
    node_replace(graph, node, results[0]);
}
