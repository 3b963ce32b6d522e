/* Matrix products, linear layers and einsum. Each is a contraction: factors are laid over one
 * space, whose first dimensions are the result's, multiplied, and summed over the others. */
#include "analysis/eval/equation.h"
#include "codegen/reference/data.h"
#include "codegen/reference/reals.h"

/* The result is alpha * the sum + beta * addend. */
typedef struct {
    Evaluator *evaluator;
    Tensor *space;    /* only its sizes count */
    Tensor **factors; /* each has the space's rank, and size 1 where it does not vary */
    int factor_count;
    const Tensor *addend; /* or NULL */
    Datum alpha, beta;
} Contraction;

/* A view of the space's rank, in which dimension d of the tensor lies along axes[d]. Two on one
 * axis give their diagonal. The space grows to hold it. */
static Tensor *lay_over(const Contraction *contraction, const Tensor *tensor, const int *axes)
{
    Tensor *space = contraction->space;
    Tensor *view = tensor_new_view(&contraction->evaluator->arena, tensor, space->rank);
    for (int d = 0; d < space->rank; d++)
        view->sizes[d] = size_of(1);
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->sizes[d].value == 1)
            continue;
        space->sizes[axes[d]] = view->sizes[axes[d]] = tensor->sizes[d];
        view->strides[axes[d]].value += tensor->strides[d].value;
    }
    return view;
}

static Contraction start_contraction(Evaluator *evaluator, const Tensor *result, int rank,
                                     int factor_count)
{
    Tensor *space = tensor_new_view(&evaluator->arena, result, rank);
    for (int d = 0; d < rank; d++)
        space->sizes[d] = d < result->rank ? result->sizes[d] : size_of(1);
    return (Contraction){evaluator,    space, ARENA_NEW(&evaluator->arena, Tensor *, factor_count),
                         factor_count, NULL,  datum_int(1),
                         datum_int(1)};
}

static Datum finish(const Contraction *contraction, Datum sum, Cursor *addends)
{
    sum = formula_apply(FORMULA_MUL, contraction->alpha, sum);
    if (!contraction->addend)
        return sum;
    return formula_apply(FORMULA_ADD, sum,
                         formula_apply(FORMULA_MUL, contraction->beta, cursor_read(addends)));
}

/* For any number of factors, and exact on integers. */
static void contract_elements(const Contraction *contraction, const Tensor *result)
{
    const Tensor *space = contraction->space;
    int64_t length = reals_count(space, result->rank, space->rank);
    Cursor *readers = NEW(Cursor, (size_t)contraction->factor_count);
    for (int f = 0; f < contraction->factor_count; f++)
        readers[f] = cursor_over(contraction->factors[f], space);
    Cursor writer = cursor_over(result, result);
    Cursor addends = cursor_over(contraction->addend ? contraction->addend : result, result);
    for (int64_t left = tensor_numel(result).value; left > 0; left--) {
        Datum sum = datum_int(0);
        for (int64_t i = 0; i < length; i++) {
            Datum product = cursor_read(&readers[0]);
            for (int f = 1; f < contraction->factor_count; f++)
                product = formula_apply(FORMULA_MUL, product, cursor_read(&readers[f]));
            sum = i ? formula_apply(FORMULA_ADD, sum, product) : product;
        }
        cursor_write(&writer, finish(contraction, sum, &addends));
    }
    free(readers);
}

/* What a dimension of the space is to a batch of matrix products. */
typedef enum { BATCH, ROWS, COLUMNS, INNER, ROLE_COUNT } Role;

/* A view of the dimensions that play the three roles, in that order, broadcast to the space. The
 * tensor's last dimension is the one before `end`. */
static const Tensor *arrange(const Contraction *contraction, const Role *roles,
                             const Tensor *tensor, int end, const Role order[3])
{
    const Tensor *space = contraction->space;
    Tensor *view = tensor_new_view(&contraction->evaluator->arena, tensor, space->rank);
    view->rank = 0;
    for (int i = 0; i < 3; i++) {
        for (int d = 0, own = tensor->rank - end; d < end; d++, own++) {
            if (roles[d] != order[i])
                continue;
            bool varies = own >= 0 && tensor->sizes[own].value != 1;
            view->sizes[view->rank] = space->sizes[d];
            view->strides[view->rank++] = varies ? tensor->strides[own] : size_of(0);
        }
    }
    return view;
}

/* For two real factors. */
static void contract_matrices(const Contraction *contraction, const Tensor *result)
{
    const Tensor *space = contraction->space;
    const Tensor *left = contraction->factors[0], *right = contraction->factors[1];
    Role roles[RANK_LIMIT] = {0};
    int64_t counts[ROLE_COUNT] = {1, 1, 1, 1};
    for (int d = 0; d < space->rank; d++) {
        roles[d] = d >= result->rank            ? INNER
                   : right->sizes[d].value == 1 ? ROWS
                   : left->sizes[d].value == 1  ? COLUMNS
                                                : BATCH;
        counts[roles[d]] *= space->sizes[d].value;
    }
    int64_t rows = counts[ROWS], columns = counts[COLUMNS], inner = counts[INNER];
    double *a =
        reals_read(arrange(contraction, roles, left, space->rank, (Role[]){BATCH, ROWS, INNER}));
    /* Reading it in the order in which it lies is much the faster. */
    const Tensor *upright =
        arrange(contraction, roles, right, space->rank, (Role[]){BATCH, INNER, COLUMNS});
    bool is_upright = tensor_is_contiguous(upright);
    double *b = reals_read(is_upright ? upright
                                      : arrange(contraction, roles, right, space->rank,
                                                (Role[]){BATCH, COLUMNS, INNER}));
    double *sums = reals_new(result);
    for (int64_t i = 0; i < counts[BATCH]; i++) {
        const double *at = b + i * inner * columns;
        reals_multiply(sums + i * rows * columns, matrix_of(a + i * rows * inner, rows, inner),
                       is_upright ? matrix_of(at, inner, columns)
                                  : matrix_transposed(matrix_of(at, columns, inner)));
    }

    static const Role order[] = {BATCH, ROWS, COLUMNS};
    const Tensor *out = arrange(contraction, roles, result, result->rank, order);
    const Tensor *addend = contraction->addend ? contraction->addend : result;
    Cursor writer = cursor_over(out, out);
    Cursor addends = cursor_over(arrange(contraction, roles, addend, result->rank, order), out);
    for (int64_t i = 0, count = tensor_numel(result).value; i < count; i++)
        cursor_write(&writer, finish(contraction, datum_float(sums[i]), &addends));
    free(a);
    free(b);
    free(sums);
}

static bool contract(const Contraction *contraction, const Tensor *result)
{
    if (contraction->addend && !data_broadcasts(contraction->addend, result))
        return reference_fail(contraction->evaluator, "what it adds does not fit the result");
    if (tensor_numel(result).value == 0)
        return true;
    if (contraction->factor_count == 2 && dtype_is_floating(result->dtype))
        contract_matrices(contraction, result);
    else
        contract_elements(contraction, result);
    return true;
}

/* A factor of a matrix product, of which dimension `summed` is the inner one. Its other matrix
 * dimension lies along `own`, and its batch dimensions end before `batch_end`. */
static Tensor *lay_matrix(const Contraction *contraction, const Tensor *tensor, int summed, int own,
                          int batch_end)
{
    int axes[RANK_LIMIT], batch_rank = tensor->rank - 2;
    for (int d = 0; d < tensor->rank; d++)
        axes[d] = d == summed      ? contraction->space->rank - 1
                  : d < batch_rank ? batch_end - batch_rank + d
                                   : own;
    return lay_over(contraction, tensor, axes);
}

bool reference_matrix_product(Evaluator *evaluator, const Tensor *result)
{
    bool is_linear = evaluator->overload->row->rule == RULE_LINEAR;
    int first = overload_first_factor(evaluator->overload);
    const Tensor *left = evaluator->arguments[first].tensor,
                 *right = evaluator->arguments[first + 1].tensor;
    if (result->rank == RANK_LIMIT)
        return reference_fail(evaluator, "its factors have too many dimensions");
    Contraction contraction = start_contraction(evaluator, result, result->rank + 1, 2);
    int batch_end = result->rank - (left->rank > 1) - (right->rank > 1);
    int summed = is_linear ? right->rank - 1 : MAX(right->rank - 2, 0);
    contraction.factors[0] = lay_matrix(&contraction, left, left->rank - 1, batch_end, batch_end);
    contraction.factors[1] = lay_matrix(&contraction, right, summed, result->rank - 1, batch_end);
    if (eval_argument(evaluator, "alpha").kind) {
        Dtype working = element_working_dtype(result->dtype); /* integers truncate them */
        contraction.alpha = element_convert(eval_argument(evaluator, "alpha"), working);
        contraction.beta = element_convert(eval_argument(evaluator, "beta"), working);
    }
    if (datum_real(contraction.beta) != 0) /* a zero beta hides even a NaN */
        contraction.addend = reals_argument(evaluator, first ? "self" : "bias");
    return contract(&contraction, result);
}

/* Gives each label an axis, the result's first. Returns how many there are. The rule has already
 * checked the equation. */
static int assign_axes(const char *text, const DatumList *operands, int *axis_of)
{
    Equation equation = {text};
    int labels[RANK_LIMIT];
    for (int i = 0; i < operands->count; i++)
        equation_read_operand(&equation, operands->items[i].tensor->rank, labels);
    int count = equation_read_result(&equation, labels);
    for (int d = 0; d < count; d++) {
        axis_of[labels[d]] = d;
        equation.uses[labels[d]] = 0;
    }
    for (int label = 0; label < LABEL_COUNT; label++) {
        if (equation.uses[label])
            axis_of[label] = count++;
    }
    return count;
}

bool reference_einsum(Evaluator *evaluator, const Tensor *result)
{
    const DatumList *operands = eval_argument(evaluator, "tensors").list;
    Equation equation = {eval_argument(evaluator, "equation").text};
    int axis_of[LABEL_COUNT] = {0}, rank = assign_axes(equation.at, operands, axis_of);
    if (rank > RANK_LIMIT)
        return reference_fail(evaluator, "its equation has too many labels");
    Contraction contraction = start_contraction(evaluator, result, rank, operands->count);
    for (int i = 0; i < operands->count; i++) {
        const Tensor *operand = operands->items[i].tensor;
        int axes[RANK_LIMIT];
        equation_read_operand(&equation, operand->rank, axes);
        for (int d = 0; d < operand->rank; d++)
            axes[d] = axis_of[axes[d]];
        contraction.factors[i] = lay_over(&contraction, operand, axes);
    }
    return contract(&contraction, result);
}

bool reference_grouped_product(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *left = evaluator->arguments[0].tensor, *right = evaluator->arguments[1].tensor,
                 *offsets = evaluator->arguments[2].tensor;
    int64_t rows = left->sizes[0].value, terms = left->sizes[1].value;
    int64_t columns = right->sizes[right->rank - 1].value, total = right->rank == 3 ? rows : terms;
    double *a = reals_read(left), *b = reals_read(right), *ends = reals_read(offsets),
           *out = reals_new(result);
    bool is_in_order = true;
    for (int64_t group = 0, first = 0; is_in_order && group < offsets->sizes[0].value; group++) {
        is_in_order = ends[group] >= (double)first && ends[group] <= (double)total;
        int64_t count = is_in_order ? (int64_t)ends[group] - first : 0;
        if (right->rank == 3)
            reals_multiply(out + first * columns, matrix_of(a + first * terms, count, terms),
                           matrix_of(b + group * terms * columns, terms, columns));
        else
            reals_multiply(out + group * rows * columns, (Matrix){a + first, rows, count, terms, 1},
                           matrix_of(b + first * columns, count, columns));
        first += count;
    }
    reals_write(result, out);
    free(a);
    free(b);
    free(ends);
    free(out);
    return is_in_order ||
           reference_fail(evaluator, "its groups must end in order, inside the matrix");
}
