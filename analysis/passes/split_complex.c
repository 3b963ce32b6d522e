/* Says an operator on complex tensors with operators on reals.
 *
 * A complex tensor stays as the storage that it is, so its views and writes need nothing. Whatever
 * computes reads it through view_as_real and ends in view_as_complex, and those cancel. So neither
 * the fusers nor the kernels know of complex numbers. */
#include "analysis/passes/split.h"

typedef enum {
    SPELLED,       /* the text is a decomposition */
    BY_PARTS,      /* it is applied to each part, and the text is the operator that joins the two */
    REAL_VALUED,   /* it makes the real part, and the other is zero */
    OF_MAGNITUDES, /* it sees only the absolute values */
    BILINEAR,      /* in its first two arguments, with a bias after them */
} Method;

typedef struct {
    const char *names;
    Method method;
    const char *text;
} Row;

/* clang-format off */
static const Row rows[] = {
#include "analysis/passes/complex.def"
};
/* clang-format on */

/* `part` is the dtype of a part. The questions are for arguments, which alone have types. */
static const char helpers[] =
    "is_z(x) = is_tensor(x) ? is_complex(x) : False;"
    "re(x) = is_tensor(x) ? to(is_z(x) ? real(x) : x, part) : scalar_tensor(x, part);"
    "im(x) = is_z(x) ? to(imag(x), part) : zeros_like(re(x));"
    "pair(a, b) = view_as_complex(contiguous(stack([a, b], -1))); z(x) = pair(re(x), im(x));"
    "turned(x) = complex(-imag(x), real(x));" /* times i */
    "pairs() = view_as_real(self);";

typedef enum { REAL, IMAGINARY, MAGNITUDE, PAIRS } Side;

typedef struct {
    Builder builder;
    const Overload *overload;
    const Operator *op; /* out of place */
    Dtype result, part;
} Split;

static bool is_among(const char *word, const char *words)
{
    size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at += length) {
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    }
    return false;
}

static Dtype dtype_of(const Graph *graph, ValueId value)
{
    return value_is_tensor(graph, value) ? value_type(graph, value)->tensor.dtype : DTYPE_UNKNOWN;
}

static ValueId side_of_operand(const Split *split, ValueId value, Side side, bool is_data)
{
    static const char *const ops[] = {"aten::real", "aten::imag", "aten::abs",
                                      "aten::view_as_real"};
    const Graph *graph = split->builder.graph;
    if (dtype_is_complex(dtype_of(graph, value)))
        return BUILD_TENSOR(split->builder, ops[side], value);
    if (side != IMAGINARY || !is_data)
        return value;
    if (value_is_tensor(graph, value))
        return BUILD_TENSOR(split->builder, "aten::zeros_like", value);
    return type_is_number(value_type(graph, value)) ? build_int(split->builder, 0) : value;
}

static ValueId side_of_argument(const Split *split, int index, Side side)
{
    const Graph *graph = split->builder.graph;
    const char *name = split->overload->parameters[index].name;
    ValueId value = node_input(graph, split->builder.origin, index);
    if (value_type(graph, value)->kind == TYPE_NONE)
        return value;
    if (strcmp(name, "dtype") == 0 && dtype_is_complex(split->result))
        return build_int(split->builder, dtype_code(split->part));
    if (strcmp(name, "memory_format") == 0 && side == PAIRS) /* a pair must stay together */
        return build_int(split->builder, 0);
    if (strcmp(name, "tensors") != 0)
        return side_of_operand(
            split, value, side,
            is_among(name, "a self other s src source value values fill_value prepend append"));
    IdList items = {0};
    FOR_EACH_INPUT (item, graph, value_node(graph, value))
        vec_push(&items, side_of_operand(split, item, side, true));
    vec_push(&items, 0);
    ValueId list = build_list(split->builder, TYPE_TENSOR, items.items);
    vec_free(&items);
    return list;
}

/* The same operator on one side of its first argument, one of its second, and one of the rest. */
static ValueId apply(const Split *split, Side first, Side second, Side rest, bool has_bias)
{
    Builder builder = split->builder;
    ValueId inputs[PARAMETER_LIMIT + 1] = {0};
    int count = node_input_count(builder.graph, builder.origin) - (split->overload->written > 0);
    for (int i = 0; i < count; i++)
        inputs[i] = !has_bias && strcmp(split->overload->parameters[i].name, "bias") == 0
                        ? build_constant(builder, datum_none(), NULL)
                        : side_of_argument(split, i,
                                           i == 0   ? first
                                           : i == 1 ? second
                                                    : rest);
    return build_op(builder, split->op->name, type_basic(builder.graph->context, TYPE_TENSOR),
                    inputs);
}

static ValueId apply_to(const Split *split, Side side)
{
    return apply(split, side, side, side, true);
}

static ValueId join(const Split *split, const char *op, ValueId real, ValueId imaginary)
{
    real = build_cast(split->builder, real, split->part);
    return BUILD_TENSOR(split->builder, op, real,
                        build_cast(split->builder, imaginary, split->part));
}

static ValueId split_by_parts(const Split *split, const char *joiner)
{
    Builder builder = split->builder;
    const OpRow *row = split->overload->row;
    ValueId tensors = split_argument(builder, "tensors"),
            self = node_input(builder.graph, builder.origin, 0);
    if (split_argument(builder, "reduce") ||
        (tensors && !value_made_by(builder.graph, tensors, PRIM_LIST_CONSTRUCT)))
        return 0;
    bool is_complex = dtype_is_complex(split->result);
    if (is_complex && dtype_is_complex(dtype_of(builder.graph, self)) &&
        (row->rule == RULE_CAST || row->rule == RULE_CONTIGUOUS)) /* which may give self back */
        return BUILD_TENSOR(builder, "aten::view_as_complex", apply_to(split, PAIRS));
    if (!is_complex && !(row->flags & OP_MEASURES)) /* a cast */
        return apply_to(split, split->result == DTYPE_BOOL ? MAGNITUDE : REAL);
    ValueId real = apply_to(split, REAL);
    return join(split, joiner, real, apply_to(split, IMAGINARY));
}

static ValueId split_bilinear(const Split *split)
{
    ValueId real = apply_to(split, REAL), square = apply(split, IMAGINARY, IMAGINARY, REAL, false);
    real = BUILD_TENSOR(split->builder, "aten::sub", real, square);
    ValueId one = apply(split, REAL, IMAGINARY, IMAGINARY, true),
            other = apply(split, IMAGINARY, REAL, REAL, false);
    return join(split, "aten::complex", real,
                BUILD_TENSOR(split->builder, "aten::add", one, other));
}

static ValueId split_by_method(const Split *split, const Row *row)
{
    if (row->method == BY_PARTS)
        return split_by_parts(split, row->text);
    if (row->method == BILINEAR)
        return split_bilinear(split);
    if (row->method == OF_MAGNITUDES)
        return apply_to(split, MAGNITUDE);
    ValueId real = apply_to(split, REAL);
    return dtype_is_complex(split->result)
               ? join(split, "aten::complex", real,
                      BUILD_TENSOR(split->builder, "aten::zeros_like", real))
               : real;
}

Dtype split_complex_dtype(const Graph *graph, NodeId node)
{
    FOR_EACH_OUTPUT (output, graph, node) {
        if (dtype_is_complex(dtype_of(graph, output)))
            return dtype_of(graph, output);
    }
    FOR_EACH_INPUT (input, graph, node) {
        if (dtype_is_complex(dtype_of(graph, input)))
            return dtype_of(graph, input);
    }
    return DTYPE_UNKNOWN;
}

int split_complex(Builder builder, const Overload *overload, ValueId results[RESULT_LIMIT])
{
    Graph *graph = builder.graph;
    const Operator *op = graph_node(graph, builder.origin)->op;
    ValueId result =
        node_output_count(graph, builder.origin) ? node_output(graph, builder.origin, 0) : 0;
    if (!result || !dtype_of(graph, result))
        return 0;
    Split split = {builder, overload, op->out_of_place ? op->out_of_place : op,
                   dtype_of(graph, result), dtype_part(split_complex_dtype(graph, builder.origin))};
    const char *name =
        strncmp(split.op->name, "aten::", 6) == 0 ? split.op->short_name : split.op->name;
    const Row *row = rows;
    while (row < rows + COUNT_OF(rows) && !is_among(name, row->names))
        row++;
    if (row == rows + COUNT_OF(rows))
        return split_function(overload->row)
                   ? split_function(overload->row)(builder, overload, results)
                   : 0;
    if (row->method != SPELLED)
        return overload->result_count == 1 && (results[0] = split_by_method(&split, row));
    const char *text = context_printf(graph->context, "part = %s; %s%s", dtype_name(split.part),
                                      helpers, row->text);
    return decomposition_build(builder, (Decomposed){overload, true}, text, results);
}
