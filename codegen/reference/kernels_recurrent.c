/* Recurrent layers. */
#include <math.h>

#include "codegen/reference/reals.h"

typedef enum { CELL_TANH, CELL_RELU, CELL_GRU, CELL_LSTM } CellKind;

static const int gate_counts[] = {
    [CELL_TANH] = 1, [CELL_RELU] = 1, [CELL_GRU] = 3, [CELL_LSTM] = 4};

/* One direction of one layer. */
typedef struct {
    CellKind kind;
    int64_t batch;
    int64_t units, width; /* of the gates and of the hidden state, which a projection parts */
    const Tensor *input_weight, *hidden_weight, *input_bias, *hidden_bias, *projection;
    double *hidden, *memory; /* only an LSTM has the second */
} Cell;

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

/* `x` and `h` point at the unit's first gate, from the input and from the hidden state. */
static double fire_unit(const Cell *cell, const double *x, const double *h, int64_t unit)
{
    int64_t n = cell->units;
    double first = x[0] + h[0];
    if (cell->kind == CELL_TANH)
        return tanh(first);
    if (cell->kind == CELL_RELU)
        return first < 0 ? 0 : first;
    double kept = sigmoid(x[n] + h[n]);
    if (cell->kind == CELL_GRU)
        return kept * cell->hidden[unit] + (1 - kept) * tanh(x[2 * n] + sigmoid(first) * h[2 * n]);
    cell->memory[unit] = kept * cell->memory[unit] + sigmoid(first) * tanh(x[2 * n] + h[2 * n]);
    return sigmoid(x[3 * n] + h[3 * n]) * tanh(cell->memory[unit]);
}

/* One step in time. `from_input` is the input, through its weight and bias. */
static void advance(const Cell *cell, const double *from_input)
{
    int64_t units = cell->units, gates = gate_counts[cell->kind] * units;
    double *from_hidden = reals_linear(matrix_of(cell->hidden, cell->batch, cell->width),
                                       cell->hidden_weight, cell->hidden_bias);
    double *fired = NEW(double, (size_t)(cell->batch * units) + 1);
    for (int64_t i = 0; i < cell->batch * units; i++) {
        int64_t gate = i / units * gates + i % units;
        fired[i] = fire_unit(cell, from_input + gate, from_hidden + gate, i);
    }
    double *projected = cell->projection ? reals_linear(matrix_of(fired, cell->batch, units),
                                                        cell->projection, NULL)
                                         : NULL;
    memcpy(cell->hidden, projected ? projected : fired,
           sizeof(double) * (size_t)(cell->batch * cell->width));
    free(from_hidden);
    free(fired);
    free(projected);
}

static bool check_weights(const Evaluator *evaluator, const Cell *cell, int64_t features)
{
    int64_t gates = gate_counts[cell->kind] * cell->units;
    return (reals_layer_fits(cell->input_weight, cell->input_bias, features, gates) &&
            reals_layer_fits(cell->hidden_weight, cell->hidden_bias, cell->width, gates) &&
            (cell->projection ? reals_layer_fits(cell->projection, NULL, cell->units, cell->width)
                              : cell->units == cell->width)) ||
           reference_fail(evaluator, "its weights do not fit its input and its states");
}

/* A cell without weights, that holds the states of all `count` cells, one after another. */
static bool read_states(const Evaluator *evaluator, int64_t count, int64_t batch, Cell *cell)
{
    static const char *const words[] = {"tanh", "relu", "gru", "lstm"};
    *cell = (Cell){CELL_TANH, batch};
    while (cell->kind < CELL_LSTM &&
           strcmp(eval_argument(evaluator, "cell").text, words[cell->kind]) != 0)
        cell->kind++;
    const DatumList lone = {(Datum *)evaluator->arguments + 1, 1};
    const DatumList *states = cell->kind == CELL_LSTM ? evaluator->arguments[1].list : &lone;
    const Tensor *hidden = states->items[0].tensor, *last = states->items[states->count - 1].tensor;
    if ((cell->kind == CELL_LSTM && states->count != 2) || !hidden->rank || !last->rank ||
        reals_count(hidden, 0, hidden->rank - 1) != count * batch ||
        reals_count(last, 0, last->rank - 1) != count * batch)
        return reference_fail(evaluator, "its states do not fit its input and its layers");
    cell->width = hidden->sizes[hidden->rank - 1].value;
    cell->units = last->sizes[last->rank - 1].value;
    cell->hidden = reals_read(hidden);
    cell->memory = reals_read(last);
    return true;
}

/* Writes them to the outputs after the first if all went well, and frees them. */
static bool finish_states(const Evaluator *evaluator, const Cell *cell, bool ok)
{
    for (int i = 0; ok && i < 2 && reference_output(evaluator, 1 + i); i++)
        reals_write(reference_output(evaluator, 1 + i), i ? cell->memory : cell->hidden);
    free(cell->hidden);
    free(cell->memory);
    return ok;
}

/* The cell of that index, counting both directions of each layer. */
static Cell cell_at(const Evaluator *evaluator, const Cell *all, int64_t index, int64_t stride)
{
    const Datum *own = eval_argument(evaluator, "params").list->items + index * stride;
    Cell cell = *all;
    cell.input_weight = own[0].tensor;
    cell.hidden_weight = own[1].tensor;
    cell.input_bias = stride >= 4 ? own[2].tensor : NULL;
    cell.hidden_bias = stride >= 4 ? own[3].tensor : NULL;
    cell.projection = stride % 2 ? own[stride - 1].tensor : NULL;
    cell.hidden += index * cell.batch * cell.width;
    cell.memory += index * cell.batch * cell.units;
    return cell;
}

/* `in` and `out` have a row for each step and sequence. Rows of `out` are `pitch` apart. */
static void run_cell(const Cell *cell, Matrix in, bool backwards, double *out, int64_t pitch)
{
    double *gates = reals_linear(in, cell->input_weight, cell->input_bias);
    for (int64_t done = 0; done < in.rows; done += cell->batch) {
        int64_t row = backwards ? in.rows - cell->batch - done : done;
        advance(cell, gates + row * gate_counts[cell->kind] * cell->units);
        for (int64_t i = 0; i < cell->batch; i++)
            memcpy(out + (row + i) * pitch, cell->hidden + i * cell->width,
                   sizeof(double) * (size_t)cell->width);
    }
    free(gates);
}

static const Tensor *time_first(Evaluator *evaluator, const Tensor *tensor)
{
    bool swaps = eval_argument(evaluator, "batch_first").integer.value;
    Tensor *view = tensor_new_view(&evaluator->arena, tensor, 3);
    for (int d = 0; d < 3; d++) {
        view->sizes[d] = tensor->sizes[swaps && d < 2 ? 1 - d : d];
        view->strides[d] = tensor->strides[swaps && d < 2 ? 1 - d : d];
    }
    return view;
}

/* How many parameters each of `count` cells has, or 0 if they cannot be shared out. */
static int64_t parameters_of_each(const Evaluator *evaluator, int64_t count)
{
    Datum parameters = eval_argument(evaluator, "params");
    if (!datum_has_items(parameters) || count < 1 || parameters.list->count % count)
        return 0;
    for (int i = 0; i < parameters.list->count; i++) {
        if (parameters.list->items[i].kind != DATUM_TENSOR)
            return 0;
    }
    int64_t each = parameters.list->count / count;
    return each / 2 == (eval_argument(evaluator, "has_biases").integer.value ? 2 : 1) ? each : 0;
}

bool reference_layers(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = time_first(evaluator, evaluator->arguments[0].tensor);
    int64_t layers = MIN(eval_argument(evaluator, "num_layers").integer.value, INT32_MAX);
    int directions = eval_argument(evaluator, "bidirectional").integer.value ? 2 : 1;
    int64_t stride = parameters_of_each(evaluator, MAX(layers, 0) * directions);
    if (layers > 1 && eval_argument(evaluator, "train").integer.value &&
        reals_option(evaluator, "dropout", 0, 0) != 0)
        return reference_fail(evaluator, "irscope cannot run it with dropout");
    if (!stride)
        return reference_fail(evaluator, "it has the wrong number of weights");
    Cell all;
    if (!read_states(evaluator, layers * directions, self->sizes[1].value, &all))
        return false;
    int64_t rows = reals_count(self, 0, 2), features = self->sizes[2].value;
    double *in = reals_read(self);
    bool ok = true;
    for (int64_t layer = 0; ok && layer < layers; layer++) {
        double *out = reals_new(result);
        for (int way = 0; ok && way < directions; way++) {
            Cell cell = cell_at(evaluator, &all, layer * directions + way, stride);
            if ((ok = check_weights(evaluator, &cell, features)))
                run_cell(&cell, matrix_of(in, rows, features), way, out + way * all.width,
                         directions * all.width);
        }
        free(in);
        in = out;
        features = directions * all.width;
    }
    reals_write(time_first(evaluator, result), in);
    free(in);
    return finish_states(evaluator, &all, ok);
}
