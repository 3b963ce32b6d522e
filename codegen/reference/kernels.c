#include "codegen/reference/kernels.h"

#include "codegen/loops/recipe.h"
#include "codegen/reference/data.h"

bool reference_fail(const Evaluator *evaluator, const char *cause)
{
    return diagnose_at(evaluator->diagnostic, node_position(evaluator->graph, evaluator->node),
                       "%s: %s", node_op_name(evaluator->graph, evaluator->node), cause);
}

const Tensor *reference_output(const Evaluator *evaluator, int index)
{
    if (index >= node_output_count(evaluator->graph, evaluator->node))
        return NULL;
    Datum output = eval_output(evaluator, evaluator->node, index);
    return output.kind == DATUM_TENSOR ? output.tensor : NULL;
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

static bool reference_by_formula(Evaluator *evaluator, const Tensor *result)
{
    Recipe recipe = recipe_of_call(evaluator->overload, evaluator->arguments, result->dtype);
    Datum elements[PARAMETER_LIMIT];
    Cursor readers[PARAMETER_LIMIT];
    int places[PARAMETER_LIMIT], reader_count = 0;
    for (int i = 0; i < evaluator->overload->parameter_count; i++) {
        Datum argument = elements[i] = evaluator->arguments[i];
        if (recipe.dtypes[i] && argument.kind == DATUM_TENSOR) {
            readers[reader_count] = cursor_over(argument.tensor, result);
            places[reader_count++] = i;
        } else if (recipe.dtypes[i] && datum_is_number(argument)) {
            elements[i] = element_convert(argument, recipe.dtypes[i]);
        }
    }
    Cursor writer = cursor_over(result, result);
    for (int64_t left = tensor_numel(result).value; left > 0; left--) {
        for (int i = 0; i < reader_count; i++)
            elements[places[i]] =
                element_convert(cursor_read(&readers[i]), recipe.dtypes[places[i]]);
        Datum number = compute(&recipe, recipe.formula, elements);
        if (!datum_is_number(number))
            return reference_fail(evaluator, dtype_is_floating(result->dtype)
                                                 ? "it is not defined for these arguments"
                                                 : "integer division by zero");
        cursor_write(&writer, number);
    }
    return true;
}

/* A reshape that could not be a view. */
bool reference_by_copy(Evaluator *evaluator, const Tensor *result)
{
    data_copy(result, evaluator->arguments[0].tensor);
    return true;
}

bool reference_joined(Evaluator *evaluator, const Tensor *result)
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

ReferenceKernel *reference_find(const Overload *overload)
{
    static ReferenceKernel *const kernels[REF_COUNT] = {
#define X(name, function) [REF_##name] = (function),
#include "ir/operator_references.def"
#undef X
    };
    const OpRow *row = overload->row;
    return row->formula         ? reference_by_formula
           : row->decomposition ? reference_decomposed
                                : kernels[row->reference];
}
