/* Operators that only move elements: each says where an element of its result comes from. */
#include "codegen/reference/kernels.h"
#include "codegen/reference/lanes.h"
#include "codegen/reference/places.h"

typedef struct {
    const Evaluator *evaluator;
    const Tensor *self, *result;
    const Tensor *index; /* `amounts`, for the operators where that is a tensor */
    int dim;
    Datum amounts; /* the argument that steers it: shifts, padding, a diagonal */
    Datum blank;   /* for the elements that come from nowhere, if that is not zero */
} Move;

/* Turns a place in the result into one in self. False if the element comes from nowhere. */
typedef bool Locator(const Move *move, int64_t *place);

/* A lone int stands for a list of one. */
static int count_of(Datum ints)
{
    return datum_has_items(ints) ? ints.list->count : 1;
}

static Datum item_of(Datum ints, int i)
{
    return datum_has_items(ints) ? ints.list->items[i] : ints;
}

/* `steering` is the place of its amounts among the arguments. */
static Move start_move(const Evaluator *evaluator, const Tensor *result, int steering)
{
    uint64_t dims = lanes_of_call(evaluator);
    Datum amounts = evaluator->arguments[steering];
    return (Move){evaluator,      evaluator->arguments[0].tensor,   result,
                  amounts.tensor, dims ? __builtin_ctzll(dims) : 0, amounts,
                  datum_int(0)};
}

static bool run_move(const Move *move, Locator *locate)
{
    int64_t place[RANK_LIMIT] = {0};
    Cursor writer = cursor_over(move->result, move->result);
    for (int64_t left = tensor_numel(move->result).value; left > 0; left--) {
        place[0] = 0;
        memcpy(place, writer.counters, sizeof(int64_t) * (size_t)move->result->rank);
        cursor_write(&writer, locate(move, place) ? place_load(move->self, place) : move->blank);
    }
    return true;
}

static bool locate_flipped(const Move *move, int64_t *place)
{
    uint64_t dims = dims_named(move->amounts, move->self->rank);
    for (int d = 0; d < move->self->rank; d++)
        place[d] = dims >> d & 1 ? place_extent(move->self, d) - 1 - place[d] : place[d];
    return true;
}

bool reference_flipped(Evaluator *evaluator, const Tensor *result)
{
    Move move = start_move(evaluator, result, 1);
    int rank = move.self->rank;
    if (rank && __builtin_popcountll(dims_named(move.amounts, rank)) != count_of(move.amounts))
        return reference_fail(evaluator, "a dimension is out of range, or named twice");
    return run_move(&move, locate_flipped);
}

static bool locate_rolled_flat(const Move *move, int64_t *place)
{
    int64_t flat = place_ravel(move->self, place), count = tensor_numel(move->self).value;
    place_unravel(move->self,
                  place_wrap(flat - item_of(move->amounts, 0).integer.value % count, count), place);
    return true;
}

static bool locate_rolled(const Move *move, int64_t *place)
{
    Datum dims = eval_argument(move->evaluator, "dims");
    for (int i = 0; i < count_of(dims); i++) {
        int d = __builtin_ctzll(dims_named(item_of(dims, i), move->self->rank));
        int64_t size = place_extent(move->self, d);
        place[d] = place_wrap(place[d] - item_of(move->amounts, i).integer.value % size, size);
    }
    return true;
}

bool reference_rolled(Evaluator *evaluator, const Tensor *result)
{
    Move move = start_move(evaluator, result, 1);
    Datum dims = eval_argument(evaluator, "dims");
    if (count_of(move.amounts) != MAX(count_of(dims), 1))
        return reference_fail(evaluator, "it takes one shift for each dimension");
    for (int i = 0; i < count_of(dims); i++) {
        if (!dims_named(item_of(dims, i), move.self->rank))
            return reference_fail(evaluator, "a dimension is out of range");
    }
    return run_move(&move, count_of(dims) ? locate_rolled : locate_rolled_flat);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a Locator */
static bool locate_in_triangle(const Move *move, int64_t *place)
{
    int64_t diagonal = place[move->self->rank - 1] - place[move->self->rank - 2];
    return move->evaluator->overload->row->op == FORMULA_LE
               ? diagonal <= move->amounts.integer.value
               : diagonal >= move->amounts.integer.value;
}

bool reference_triangle(Evaluator *evaluator, const Tensor *result)
{
    Move move = start_move(evaluator, result, 1);
    return result->rank < 2 ? reference_fail(evaluator, "it needs at least 2 dimensions")
                            : run_move(&move, locate_in_triangle);
}

static bool locate_repeated(const Move *move, int64_t *place)
{
    for (int d = 0, added = move->result->rank - move->self->rank; d < move->self->rank; d++)
        place[d] = place[added + d] % place_extent(move->self, d);
    return true;
}

bool reference_repeated(Evaluator *evaluator, const Tensor *result)
{
    Move move = start_move(evaluator, result, 1);
    return run_move(&move, locate_repeated);
}

static bool locate_interleaved(const Move *move, int64_t *place)
{
    const Tensor *sources = move->index;
    int64_t source = place_load(sources, &place[move->dim]).integer.value;
    if (eval_argument(move->evaluator, "dim").kind == DATUM_INT)
        place[move->dim] = source;
    else
        place_unravel(move->self, source, place);
    return true;
}

/* Names each of `count` slices as often as it is repeated. False unless that makes `length`. */
static bool list_sources(Datum repeats, int64_t count, int64_t *sources, int64_t length)
{
    bool each_has_own = repeats.kind == DATUM_TENSOR && tensor_numel(repeats.tensor).value != 1;
    if (each_has_own && (repeats.tensor->rank != 1 || repeats.tensor->sizes[0].value != count))
        return false;
    int64_t at = 0;
    for (int64_t i = 0; i < count; i++) {
        Datum times = each_has_own ? place_load(repeats.tensor, &i) : data_item(repeats);
        if (times.kind != DATUM_INT || times.integer.value < 0 || times.integer.value > length - at)
            return false;
        for (int64_t end = at + times.integer.value; at < end; at++)
            sources[at] = i;
    }
    return at == length;
}

bool reference_interleaved(Evaluator *evaluator, const Tensor *result)
{
    if (tensor_numel(result).value == 0)
        return true;
    Move move = start_move(evaluator, result, overload_find(evaluator->overload, "repeats"));
    bool is_flat = eval_argument(evaluator, "dim").kind != DATUM_INT;
    int64_t length = place_extent(result, move.dim), *list = NEW(int64_t, (size_t)length);
    int64_t count = is_flat ? tensor_numel(move.self).value : place_extent(move.self, move.dim);
    Tensor *sources = tensor_new(&evaluator->arena, DTYPE_LONG, 1, (Size[]){size_of(length)});
    sources->storage->bytes = (char *)list;
    move.index = sources;
    bool names_sources = !eval_argument(evaluator, "self").kind;
    bool ok =
        list_sources(move.amounts, count, list, length) ||
        reference_fail(evaluator,
                       "it needs a count of 0 or more for each slice, and their sum as its size");
    if (ok && names_sources)
        data_copy(result, sources);
    ok = ok && (names_sources || run_move(&move, locate_interleaved));
    free(list);
    return ok;
}

static bool locate_shuffled(const Move *move, int64_t *place)
{
    int64_t groups = move->amounts.integer.value;
    place[1] = place[1] % groups * (place_extent(move->self, 1) / groups) + place[1] / groups;
    return true;
}

bool reference_shuffled_channels(Evaluator *evaluator, const Tensor *result)
{
    Move move = start_move(evaluator, result, 1);
    int64_t groups = move.amounts.integer.value;
    if (result->rank < 3 || groups < 1 || result->sizes[1].value % groups)
        return reference_fail(evaluator,
                              "it needs 3 dimensions, and groups that divide its channels");
    return run_move(&move, locate_shuffled);
}

static bool locate_selected(const Move *move, int64_t *place)
{
    place[move->dim] = place_load(move->index, &place[move->dim]).integer.value;
    return true;
}

bool reference_selected(Evaluator *evaluator, const Tensor *result)
{
    Move move = start_move(evaluator, result, 2);
    if (move.index->rank > 1 || (result->rank == 0 && tensor_numel(move.index).value != 1))
        return reference_fail(evaluator,
                              "its index must be a vector, with one element for a scalar");
    return place_check_indices(evaluator, move.index, 0, place_extent(move.self, move.dim)) &&
           run_move(&move, locate_selected);
}

static bool locate_gathered(const Move *move, int64_t *place)
{
    place[move->dim] = place_load(move->index, place).integer.value;
    return true;
}

bool reference_gathered(Evaluator *evaluator, const Tensor *result)
{
    Move move = start_move(evaluator, result, 2);
    if (!place_fits_inside(move.index, move.self, move.dim) && tensor_numel(result).value)
        return reference_fail(evaluator,
                              "its index must have the tensor's rank, and fit inside it");
    return place_check_indices(evaluator, move.index, 0, place_extent(move.self, move.dim)) &&
           run_move(&move, locate_gathered);
}

static bool locate_embedded(const Move *move, int64_t *place)
{
    int64_t column = place[move->index->rank];
    place[0] = place_load(move->index, place).integer.value;
    place[1] = column;
    return true;
}

bool reference_embedded(Evaluator *evaluator, const Tensor *result)
{
    Move move = start_move(evaluator, result, 1);
    return place_check_indices(evaluator, move.index, 0, place_extent(move.self, 0)) &&
           run_move(&move, locate_embedded);
}

bool reference_one_hot(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    if (!place_check_indices(evaluator, self, 0, place_extent(result, self->rank)))
        return false;
    Cursor writer = cursor_over(result, result);
    for (int64_t left = tensor_numel(result).value; left > 0; left--) {
        int64_t hot = place_load(self, writer.counters).integer.value;
        cursor_write(&writer, datum_bool(hot == writer.counters[self->rank]));
    }
    return true;
}

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_REPLICATE, PAD_CIRCULAR, PAD_UNKNOWN } PadMode;

static PadMode pad_mode(const Evaluator *evaluator)
{
    static const char *const names[] = {"constant", "reflect", "replicate", "circular"};
    PadMode mode = PAD_CONSTANT;
    while (mode < PAD_UNKNOWN && strcmp(eval_argument(evaluator, "mode").text, names[mode]) != 0)
        mode++;
    return mode;
}

static bool locate_padded(const Move *move, int64_t *place)
{
    for (int i = 0, d = move->self->rank - 1; i + 1 < count_of(move->amounts); i += 2, d--) {
        int64_t before = item_of(move->amounts, i).integer.value,
                size = place_extent(move->self, d);
        int64_t at = place[d] -= before;
        if (at >= 0 && at < size)
            continue;
        PadMode mode = pad_mode(move->evaluator);
        if (mode == PAD_CONSTANT)
            return false;
        if (mode == PAD_REFLECT) {
            place[d] = at < 0 ? -at : 2 * (size - 1) - at;
        } else if (mode == PAD_REPLICATE) {
            place[d] = at < 0 ? 0 : size - 1;
        } else { /* a negative amount crops first, and what is left goes round */
            int64_t first = MAX(-before, 0);
            int64_t end = size + MIN(item_of(move->amounts, i + 1).integer.value, 0);
            place[d] = first + place_wrap(at - first, end - first);
        }
    }
    return true;
}

bool reference_padded(Evaluator *evaluator, const Tensor *result)
{
    Move move = start_move(evaluator, result, 1);
    PadMode mode = pad_mode(evaluator);
    if (mode == PAD_UNKNOWN)
        return reference_fail(evaluator,
                              "its mode must be constant, reflect, replicate or circular");
    for (int i = 0; mode != PAD_CONSTANT && i < count_of(move.amounts); i++) {
        int64_t amount = item_of(move.amounts, i).integer.value;
        int64_t size = place_extent(move.self, move.self->rank - 1 - i / 2);
        int64_t kept = size + MIN(item_of(move.amounts, i ^ 1).integer.value, 0);
        if (size == 0 || (mode == PAD_REFLECT && amount >= size) ||
            (mode == PAD_CIRCULAR && amount > kept))
            return reference_fail(evaluator, "a dimension is too short for its padding");
    }
    Datum value = eval_argument(evaluator, "value");
    move.blank = datum_is_number(value) ? value : move.blank;
    return run_move(&move, locate_padded);
}
