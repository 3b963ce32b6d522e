/* A softmax of x * c takes its maximum before it scales, as (x - max(x)) * c, which no fused
 * multiply-add can push above zero. A row that is not all finite keeps the first form. So one
 * reduction becomes three, and the online softmax no longer applies. */
#include "analysis/inductor/rewrite/rewriter.h"
#include "ir/work.h"

typedef struct {
    const char *op; /* mul or div */
    ValueId x, factor, dims, keepdim;
    Dtype cast; /* between the scaling and the maximum, if there is one */
    bool has_cast;
} Scaling;

static bool is_constant_along(Rewriter *r, const Scaling *s)
{
    if (!value_is_tensor(r->graph, s->x))
        return false;
    if (!value_is_tensor(r->graph, s->factor))
        return true;
    const Tensor *x = rewriter_tensor(r, s->x), *factor = rewriter_tensor(r, s->factor);
    uint64_t reduced = dims_named(rewriter_datum(r, s->dims), x->rank);
    int missing = x->rank - factor->rank;
    for (int d = 0; missing >= 0 && d < factor->rank; d++) {
        if (reduced >> (d + missing) & 1 && !size_same(factor->sizes[d], size_of(1)))
            return false;
    }
    return missing >= 0;
}

static bool find_scaling(Rewriter *r, ValueId scaled, Scaling *s)
{
    const Graph *graph = r->graph;
    ValueId product = 0;
    s->has_cast = value_matches(graph, scaled, "convert_element_type(%)", &product);
    NodeId node = value_node(graph, s->has_cast ? product : scaled);
    bool multiplies = node_kind(graph, node) == ATEN_MUL;
    if ((!multiplies && node_kind(graph, node) != ATEN_DIV) || node_input_count(graph, node) != 2)
        return false;
    s->op = multiplies ? "mul" : "div";
    s->cast = rewriter_tensor(r, scaled)->dtype;
    for (int side = 0; side <= multiplies; side++) {
        s->x = node_input(graph, node, side);
        s->factor = node_input(graph, node, 1 - side);
        if (is_constant_along(r, s))
            return true;
    }
    return false;
}

static ValueId emit_sign(Rewriter *r, ValueId factor, const Tensor *x)
{
    if (!value_is_tensor(r->graph, factor)) {
        Datum number = rewriter_datum(r, factor);
        return emit_int(r, datum_is_number(number) && datum_real(number) < 0 ? -1 : 1);
    }
    ValueId one = emit_scalar_tensor(r, emit_int(r, 1), x->dtype, x->device);
    ValueId is_positive = EMIT(r, "ge", factor, emit_int(r, 0));
    return EMIT(r, "where", is_positive, one, EMIT(r, "neg", one));
}

static ValueId emit_magnitude(Rewriter *r, ValueId factor, ValueId sign)
{
    if (value_is_tensor(r->graph, factor))
        return EMIT(r, "mul", sign, factor);
    if (value_is_number(r->graph, sign, 1))
        return factor;
    Datum number = value_constant(r->graph, factor);
    return number.kind ? emit_constant(r, formula_apply(FORMULA_MUL, number, datum_int(-1)))
                       : EMIT(r, "neg", factor);
}

static ValueId emit_shifted(Rewriter *r, const Scaling *s, ValueId x)
{
    return EMIT(r, "sub", x, EMIT(r, "amax", x, s->dims, s->keepdim));
}

static ValueId emit_all_finite(Rewriter *r, const Scaling *s, ValueId x)
{
    ValueId is_number = EMIT(r, "eq", x, x), size = EMIT(r, "abs", x);
    ValueId is_finite =
        EMIT(r, "mul", is_number, EMIT(r, "ne", size, emit_constant(r, datum_float(INFINITY))));
    ValueId is_not = EMIT(r, "logical_not", is_finite);
    return EMIT(r, "logical_not",
                EMIT(r, "any", is_not, s->dims, emit_constant(r, datum_bool(true))));
}

static void visit(Rewriter *r, NodeId node)
{
    ValueId old = 0;
    Scaling s = {0};
    if (!node_matches(r->graph, node, "sub(%, amax(%, %, 1), 1)", &old, &old, &s.dims) ||
        !find_scaling(r, old, &s))
        return;
    s.keepdim = emit_constant(r, datum_bool(true));
    ValueId scaled = EMIT(r, s.op, s.x, s.factor), x = s.x;
    if (s.has_cast) {
        scaled = emit_cast(r, scaled, s.cast);
        x = emit_cast(r, x, s.cast);
    }
    ValueId sign = emit_sign(r, s.factor, rewriter_tensor(r, x));
    ValueId shifted = emit_shifted(r, &s, EMIT(r, "mul", x, sign));
    ValueId stable = EMIT(r, s.op, shifted, emit_magnitude(r, s.factor, sign));
    ValueId plain = emit_shifted(r, &s, scaled);
    rewriter_replace(r, node_output(r->graph, node, 0),
                     EMIT(r, "where", emit_all_finite(r, &s, scaled), stable, plain),
                     "its input is scaled, so the maximum is taken before the scaling as well");
}

bool pass_scaled_softmax(Compilation *compilation)
{
    return compilation_is_past_joint_passes(compilation) || rewrite_patterns(compilation, visit);
}
