#include "codegen/runtime/fillers.h"

#include "codegen/recipe.h"
#include "codegen/runtime/data.h"

bool filler_fail(const Evaluator *evaluator, const char *cause)
{
    return diagnose_at(evaluator->diagnostic, node_position(evaluator->graph, evaluator->node),
                       "%s: %s", node_op_name(evaluator->graph, evaluator->node), cause);
}

const Tensor *filler_output(const Evaluator *evaluator, int index)
{
    return index < node_output_count(evaluator->graph, evaluator->node)
               ? eval_output(evaluator, evaluator->node, index).tensor
               : NULL;
}

bool filler_is(const Overload *overload, const char *name)
{
    const char *schema = overload->row->schema;
    return strncmp(schema, name, strlen(name)) == 0 && schema[strlen(name)] == '(';
}

Filler *filler_named(const Overload *overload, const NamedFiller *table, int count)
{
    for (int i = 0; i < count; i++) {
        if (filler_is(overload, table[i].name))
            return table[i].fill;
    }
    return NULL;
}

static Datum compute(const Recipe *recipe, const Formula *formula, const Datum *arguments)
{
    if (formula_op_arity(formula->op) == 0)
        return formula_evaluate(formula, arguments);
    Datum a = compute(recipe, formula->operands[0], arguments);
    if (formula->op == FORMULA_SELECT)
        return a.kind ? compute(recipe, formula->operands[datum_real(a) != 0 ? 1 : 2], arguments)
                      : a;
    Datum b = formula->operands[1] ? compute(recipe, formula->operands[1], arguments) : a;
    return recipe_apply(formula->op, a, b, recipe->real);
}

static bool fill_by_formula(Evaluator *evaluator, const Tensor *result)
{
    Recipe recipe = recipe_of_call(evaluator->overload, evaluator->arguments, result->dtype);
    Datum elements[PARAMETER_LIMIT];
    Cursor readers[PARAMETER_LIMIT], writer;
    int places[PARAMETER_LIMIT], reader_count = 0;
    for (int i = 0; i < evaluator->overload->parameter_count; i++) {
        Datum argument = elements[i] = evaluator->arguments[i];
        if (recipe.dtypes[i] && argument.kind == DATUM_TENSOR) {
            cursor_start(&readers[reader_count], argument.tensor, result);
            places[reader_count++] = i;
        } else if (recipe.dtypes[i] && datum_is_number(argument)) {
            elements[i] = element_convert(argument, recipe.dtypes[i]);
        }
    }
    cursor_start(&writer, result, result);
    for (int64_t left = tensor_numel(result).value; left > 0; left--) {
        for (int i = 0; i < reader_count; i++)
            elements[places[i]] =
                element_convert(cursor_read(&readers[i]), recipe.dtypes[places[i]]);
        Datum number = compute(&recipe, recipe.formula, elements);
        if (!datum_is_number(number))
            return filler_fail(evaluator, dtype_is_floating(result->dtype)
                                              ? "it is not defined for these arguments"
                                              : "integer division by zero");
        cursor_write(&writer, number);
    }
    return true;
}

/* A reshape that could not be a view. */
static bool fill_by_copy(Evaluator *evaluator, const Tensor *result)
{
    data_copy(result, evaluator->arguments[0].tensor);
    return true;
}

static bool fill_joined(Evaluator *evaluator, const Tensor *result)
{
    const DatumList *pieces = evaluator->arguments[0].list;
    int64_t dimension = eval_argument(evaluator, "dim").integer.value;
    Size sizes[RANK_LIMIT];
    Tensor window = *result;
    window.sizes = memcpy(sizes, window.sizes, sizeof(Size) * (size_t)window.rank);
    dimension += dimension < 0 ? window.rank : 0;
    for (int i = 0; i < pieces->count; i++) {
        const Tensor *piece = pieces->items[i].tensor;
        if (tensor_numel(piece).value == 0)
            continue;
        sizes[dimension] = piece->rank == window.rank ? piece->sizes[dimension] : size_of(1);
        data_copy(&window, piece);
        window.offset.value += sizes[dimension].value * window.strides[dimension].value;
    }
    return true;
}

static Datum add_product(Datum sum, Datum a, Datum b)
{
    return formula_apply(FORMULA_ADD, sum, formula_apply(FORMULA_MUL, a, b));
}

static bool fill_range(Evaluator *evaluator, const Tensor *result)
{
    Datum start = eval_argument(evaluator, "start");
    Datum step = eval_argument(evaluator, "step");
    Cursor writer;
    cursor_start(&writer, result, result);
    for (int64_t i = 0; i < result->sizes[0].value; i++) {
        cursor_write(&writer, add_product(start.kind ? start : datum_int(0), datum_int(i),
                                          step.kind ? step : datum_int(1)));
    }
    return true;
}

/* False if the lists are not all as long as the result's sizes say. */
static bool write_nested(Cursor *writer, Datum data, int depth)
{
    if (depth == writer->tensor->rank) {
        if (datum_is_number(data))
            cursor_write(writer, data);
        return datum_is_number(data);
    }
    bool ok = datum_has_items(data) && data.list->count == writer->tensor->sizes[depth].value;
    for (int i = 0; ok && i < data.list->count; i++)
        ok = write_nested(writer, data.list->items[i], depth + 1);
    return ok;
}

static bool fill_from_data(Evaluator *evaluator, const Tensor *result)
{
    Datum data = evaluator->arguments[0];
    Cursor writer;
    cursor_start(&writer, result, result);
    if (data.kind != DATUM_TENSOR)
        return write_nested(&writer, data, 0) ||
               filler_fail(evaluator, "its data is not a block of numbers");
    for (int d = 0; d < data.tensor->rank; d++) /* _shape_as_tensor */
        cursor_write(&writer, datum_size(data.tensor->sizes[d]));
    return true;
}

/* A factor of a product. `starts` has its first element for each element of the result. */
typedef struct {
    Tensor starts;
    Size sizes[RANK_LIMIT], strides[RANK_LIMIT];
    Cursor cursor;
    int64_t length, stride; /* along the dimension that is summed */
} Factor;

static void start_factor(Factor *factor, const Tensor *tensor, int summed, const Tensor *other,
                         const Tensor *result)
{
    factor->length = tensor->sizes[summed].value;
    factor->stride = tensor->strides[summed].value;
    factor->starts = *tensor;
    factor->starts.sizes = factor->sizes;
    factor->starts.strides = factor->strides;
    factor->starts.rank = 0;
    for (int d = 0; d < tensor->rank; d++) {
        if (d == summed && other->rank == 1) /* a vector leaves no dimension in its place */
            continue;
        factor->sizes[factor->starts.rank] = d == summed ? size_of(1) : tensor->sizes[d];
        factor->strides[factor->starts.rank++] = tensor->strides[d];
    }
    if (tensor->rank == 1)
        factor->starts.rank = 0;
    cursor_start(&factor->cursor, &factor->starts, result);
}

static Datum factor_element(const Factor *factor, int64_t index)
{
    return element_load(factor->starts.dtype, factor->starts.storage->bytes,
                        factor->cursor.at + index * factor->stride);
}

static bool fill_product(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *a = eval_argument(evaluator, "left").tensor;
    const Tensor *b = eval_argument(evaluator, "right").tensor;
    Datum added = eval_argument(evaluator, "self"), alpha = eval_argument(evaluator, "alpha");
    Datum beta = eval_argument(evaluator, "beta");
    bool adds = added.kind && datum_real(beta) != 0; /* a zero beta hides even a NaN */
    Factor left, right;
    Cursor writer, addends;
    start_factor(&left, a, a->rank - 1, b, result);
    start_factor(&right, b, MAX(b->rank - 2, 0), a, result);
    cursor_start(&writer, result, result);
    cursor_start(&addends, adds ? added.tensor : result, result);
    for (int64_t count = tensor_numel(result).value; count > 0; count--) {
        Datum sum = datum_int(0);
        for (int64_t i = 0; i < left.length; i++)
            sum = add_product(sum, factor_element(&left, i), factor_element(&right, i));
        if (alpha.kind)
            sum = formula_apply(FORMULA_MUL, alpha, sum);
        cursor_write(&writer, adds ? add_product(sum, beta, cursor_read(&addends)) : sum);
        cursor_advance(&left.cursor);
        cursor_advance(&right.cursor);
    }
    return true;
}

/* For the rows that have no formula. */
static Filler *const fillers[RULE_COUNT] = {
    [RULE_RESHAPE] = fill_by_copy, [RULE_FLATTEN] = fill_by_copy, [RULE_CAT] = fill_joined,
    [RULE_STACK] = fill_joined,    [RULE_ARANGE] = fill_range,    [RULE_FROM_DATA] = fill_from_data,
    [RULE_MATMUL] = fill_product,
};

Filler *filler_find(const Overload *overload)
{
    Filler *fill = overload->formula ? fill_by_formula : fillers[overload->row->rule];
    fill = fill ? fill : filler_find_along(overload);
    fill = fill ? fill : filler_find_gather(overload);
    fill = fill ? fill : filler_find_index(overload);
    fill = fill ? fill : filler_find_reduce(overload);
    fill = fill ? fill : filler_find_network(overload);
    fill = fill ? fill : filler_find_resize(overload);
    fill = fill ? fill : filler_find_window(overload);
    return fill;
}
