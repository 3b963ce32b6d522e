/* A tensor whose elements are all one known number becomes a `full` of it. Then adding zeros and
 * multiplying by ones are dropped. */
#include "analysis/inductor/rewrite/rewriter.h"
#include "ir/element.h"

typedef struct {
    Datum number;  /* unknown for a value that is not uniform */
    ValueId owner; /* itself, or what it is a view of */
    int kept;      /* of an owner: how many of its views are wanted by an operator that stays */
    bool is_kept, is_full;
} Uniform;

typedef VEC(Uniform) Uniforms;

static Uniform *uniform_of(Rewriter *r, ValueId value)
{
    Uniforms *uniforms = r->state;
    vec_extend(uniforms, value + 1);
    return &uniforms->items[value];
}

static Datum number_of(Rewriter *r, ValueId value)
{
    return value_is_tensor(r->graph, value) ? uniform_of(r, value)->number
                                            : value_constant(r->graph, value);
}

static bool keeps_number(const Graph *graph, NodeId node)
{
    static const char *const views[] = {"squeeze", "unsqueeze", "alias",   "reshape",   "slice",
                                        "t",       "expand",    "permute", "as_strided"};
    for (int i = 0; i < COUNT_OF(views); i++) {
        if (node_is_op(graph, node, views[i]))
            return true;
    }
    return false;
}

static Datum compute_pointwise(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    FOR_EACH_INPUT (input, graph, node) {
        if (!number_of(r, input).kind)
            return (Datum){0};
    }
    const Overload *overload = node_overload(graph, node);
    if (!overload || !overload->formula || !node_is_pointwise(graph, node) ||
        node_input_count(graph, node) != overload->parameter_count)
        return (Datum){0};
    Datum arguments[PARAMETER_LIMIT], numbers[PARAMETER_LIMIT];
    for (int i = 0; i < overload->parameter_count; i++)
        arguments[i] = rewriter_datum(r, node_input(graph, node, i));
    Dtype dtype = eval_compute_dtype(overload, arguments);
    if (!element_is_supported(dtype))
        return (Datum){0};
    for (int i = 0; i < overload->parameter_count; i++) {
        numbers[i] = number_of(r, node_input(graph, node, i));
        if (datum_is_number(numbers[i]))
            numbers[i] = element_convert(numbers[i], element_working_dtype(dtype));
    }
    return formula_evaluate(overload->formula, numbers);
}

static Datum compute(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    ValueId x = 0;
    if (node_matches(graph, node, "full(_, %)", &x) ||
        node_matches(graph, node, "scalar_tensor(%)", &x) ||
        node_matches(graph, node, "convert_element_type(%)", &x) ||
        node_matches(graph, node, "clone(%)", &x) || node_matches(graph, node, "device_put(%)", &x))
        return number_of(r, x);
    if (node_matches(graph, node, "lift_fresh_copy(%)", &x)) {
        Datum constant = value_constant(graph, x);
        return constant.kind == DATUM_TENSOR && constant.tensor->elements &&
                       size_same(tensor_numel(constant.tensor), size_of(1))
                   ? constant.tensor->elements[0]
                   : (Datum){0};
    }
    return compute_pointwise(r, node);
}

static void find_number(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    if (node_output_count(graph, node) != 1 || !value_is_tensor(graph, node_output(graph, node, 0)))
        return;
    ValueId result = node_output(graph, node, 0);
    Uniform found = {.owner = result};
    if (keeps_number(graph, node)) {
        found = *uniform_of(r, node_input(graph, node, 0));
    } else {
        Datum number = compute(r, node);
        if (datum_is_number(number) && element_is_supported(rewriter_tensor(r, result)->dtype))
            found.number = element_convert(number, rewriter_tensor(r, result)->dtype);
    }
    *uniform_of(r, result) = found;
}

/* Integers times 0 are zeros too, though nothing further is folded on account of it. */
static void find_kept(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    if (node_output_count(graph, node) != 1)
        return;
    ValueId result = node_output(graph, node, 0);
    if (node_matches(graph, node, "mul(_, 0)") && value_is_tensor(graph, result) &&
        dtype_class(rewriter_tensor(r, result)->dtype) <= CLASS_INTEGER)
        *uniform_of(r, result) = (Uniform){datum_int(0), result};
    if (!uniform_of(r, result)->number.kind)
        return;
    FOR_EACH_USE (use, graph, result) {
        NodeId user = use_user(graph, use);
        if (node_output_count(graph, user) != 1 ||
            !uniform_of(r, node_output(graph, user, 0))->number.kind) {
            uniform_of(r, result)->is_kept = true;
            uniform_of(r, uniform_of(r, result)->owner)->kept++;
            return;
        }
    }
}

/* Two views of one tensor are left alone, so that they stay views of one tensor. */
static void fold(Rewriter *r, NodeId node)
{
    Graph *graph = r->graph;
    ValueId result = node_output_count(graph, node) == 1 ? node_output(graph, node, 0) : 0;
    Uniform uniform = *uniform_of(r, result);
    if (!uniform.is_kept || uniform_of(r, uniform.owner)->kept > 1)
        return;
    const Tensor *tensor = rewriter_tensor(r, result);
    if (!tensor_is_contiguous(tensor) || tensor->dtype == DTYPE_BYTE)
        return;
    if (node_is_op(graph, node, "full")) {
        uniform_of(r, result)->is_full = true;
        return;
    }
    ValueId sizes = emit_sizes(r, tensor->sizes, tensor->rank);
    if (!sizes)
        return;
    ValueId number = emit_constant(r, uniform.number);
    ValueId dtype = emit_int(r, dtype_code(tensor->dtype)), layout = emit_int(r, 0);
    ValueId full = EMIT(r, "full", sizes, number, dtype, layout,
                        emit_constant(r, (Datum){DATUM_DEVICE, .text = tensor->device}));
    *uniform_of(r, full) = (Uniform){uniform.number, full, .is_full = true};
    rewriter_replace(r, result, full, "all its elements are one number, known beforehand");
}

static bool is_all(Rewriter *r, ValueId value, double number)
{
    if (!value_is_tensor(r->graph, value))
        return r->config.drops_scalar_identities && value_is_number(r->graph, value, number);
    const Uniform *uniform = uniform_of(r, value);
    return uniform->is_full && datum_real(uniform->number) == number;
}

static void drop_zero_bias(Rewriter *r, NodeId node)
{
    ValueId bias = 0;
    if (!r->config.drops_zero_attention_bias ||
        !node_matches(r->graph, node, "_scaled_dot_product_efficient_attention(_, _, _, %)", &bias))
        return;
    Datum number = number_of(r, bias);
    if (datum_is_number(number) && datum_real(number) == 0) {
        compilation_report(r->compilation, node, "its mask is all zeros, and is dropped");
        rewriter_set_input(r, node, 3, emit_constant(r, datum_none()));
    }
}

static void drop_identity(Rewriter *r, NodeId node)
{
    static const struct {
        const char *pattern;
        double identity;
        bool commutes;
    } rules[] = {{"add(%, %, 1)", 0, true},
                 {"sub(%, %, 1)", 0, false},
                 {"mul(%, %)", 1, true},
                 {"div(%, %)", 1, false}};
    const Graph *graph = r->graph;
    for (int i = 0; i < COUNT_OF(rules); i++) {
        ValueId a = 0, b = 0;
        if (!node_matches(graph, node, rules[i].pattern, &a, &b) ||
            (node_kind(graph, node) == ATEN_DIV && node_input_count(graph, node) > 2))
            continue;
        ValueId result = node_output(graph, node, 0);
        ValueId other = rules[i].commutes && is_all(r, a, rules[i].identity) ? b
                        : is_all(r, b, rules[i].identity)                    ? a
                                                                             : 0;
        if (!other || !rewriter_same_sizes(r, other, result) ||
            rewriter_is_on_gpu(r, other) != rewriter_is_on_gpu(r, result))
            return;
        FOR_EACH_USE (use, graph, other) {
            if (node_is_op(graph, use_user(graph, use), "copy_") && use_index(graph, use) == 0)
                return;
        }
        rewriter_replace(r, result, emit_cast(r, other, rewriter_tensor(r, result)->dtype),
                         rules[i].identity ? "it scales by 1, and is removed"
                                           : "it adds nothing, and is removed");
        return;
    }
}

bool pass_uniform_constants(Compilation *compilation)
{
    Rewriter r;
    Uniforms uniforms = {0};
    rewriter_begin(&r, compilation);
    r.state = &uniforms;
    if (r.config.joint_graph_constant_folding && !compilation_is_past_joint_passes(compilation)) {
        rewriter_walk(&r, find_number);
        rewriter_walk(&r, drop_zero_bias);
        rewriter_walk(&r, find_kept);
        rewriter_walk(&r, fold);
        rewriter_walk(&r, drop_identity);
    }
    vec_free(&uniforms);
    return rewriter_end(&r);
}
