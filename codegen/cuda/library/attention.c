/* Chooses between our tiles, cuDNN's fused attention and our bands.
 *
 * What cuDNN makes of a row with every score hidden is not documented, and has changed
 * between releases. So each kind is first tried on a small twin, against the bands. */
#include <math.h>
#include <string.h>

#include "codegen/cuda/library/session.h"

enum { TWIN_QUERIES = 24, TWIN_KEYS = 40 };
#define TOLERANCE 0.05 /* far above the rounding of 16 bits, and far below any mistake */

static Routine make_twin(const Routine *routine)
{
    const int64_t *queries = routine->left.sizes, *keys = routine->right.sizes;
    int64_t length = queries[LENGTH] == keys[LENGTH] ? TWIN_QUERIES : TWIN_KEYS;
    Routine twin;
    memset(&twin, 0, sizeof twin); /* its bytes are a key */
    twin.kind = routine->kind;
    twin.scale = 0.5;
    twin.is_causal = routine->is_causal;
    twin.is_plain = routine->is_plain;
    for (int role = 0; role < OPERAND_COUNT; role++) {
        const RoutineOperand *given = routine_operand(routine, role);
        RoutineOperand *own = routine_operand(&twin, role);
        bool is_keyed = role_has_keys(role);
        int64_t sizes[] = {2, is_keyed && keys[HEAD] < queries[HEAD] ? 1 : 2,
                           is_keyed ? length : TWIN_QUERIES,
                           role == OPERAND_BIAS ? length : given->sizes[FEATURE]};
        for (int64_t d = FEATURE, stride = 1; layout_is_given(given) && d >= BATCH; d--) {
            own->dtype = given->dtype == DTYPE_BOOL ? routine->left.dtype : given->dtype;
            own->buffer = role;
            own->rank = FEATURE + 1;
            own->sizes[d] = sizes[d];
            own->strides[d] =
                role == OPERAND_BIAS && d < FEATURE && !given->strides[d] ? 0 : stride;
            stride *= own->strides[d] ? sizes[d] : 1;
        }
    }
    return twin;
}

/* The twin's operands on the device, and room to pass any of them as Floats. */
typedef struct {
    LibrarySession *session;
    const Routine *twin;
    void *buffers[OPERAND_COUNT];
    char *passage;
    size_t passage_size;
} Stand;

static bool pass_floats(const Stand *stand, int role, float *floats, bool goes_up)
{
    LibrarySession *session = stand->session;
    Gpu *gpu = session->gpu;
    const RoutineOperand *operand = routine_operand(stand->twin, role);
    int64_t count = layout_span(operand);
    DeviceView own = {{operand->dtype, .rank = 1, {count}, {1}}, stand->buffers[role]};
    DeviceView wide = {{DTYPE_FLOAT, .rank = 1, {count}, {1}}, stand->passage};
    size_t size = sizeof(float) * (size_t)count;
    return goes_up ? gpu->upload(gpu, wide.data, floats, size, session->diagnostic) &&
                         kernel_copy(session, own, wide)
                   : kernel_copy(session, wide, own) &&
                         gpu->download(gpu, floats, wide.data, size, session->diagnostic);
}

/* A mask hides all of its first row, and a third of the rest. Logarithms keep the weights small. */
static float make_up(const Routine *twin, int role, int64_t place)
{
    float number =
        (float)((uint32_t)(place + 1000L * role) * (uint32_t)(place + 7) * 2654435761U >> 24) /
            256 -
        0.5F;
    if (role == OPERAND_BIAS)
        return place < twin->bias.sizes[FEATURE] || place % 3 == 1 ? -INFINITY : number;
    return role == OPERAND_LOG_SUMS ? number + 2 : 2 * number;
}

/* `results` gets each that the routine writes, one after another. */
static bool try_way(const Stand *stand, PreparedRoutine *prepared, float *results)
{
    const Routine *twin = stand->twin;
    bool ok = (prepared->scratch = session_allocate(stand->session, prepared->scratch_size));
    float *floats = NEW(float, stand->passage_size / sizeof(float));
    for (int role = 0; ok && role < OPERAND_COUNT; role++) {
        for (size_t i = 0; i < stand->passage_size / sizeof(float); i++)
            floats[i] = make_up(twin, role, (int64_t)i);
        ok = !stand->buffers[role] || pass_floats(stand, role, floats, true);
    }
    free(floats);
    ok = ok && stages_run(prepared, stand->buffers);
    for (int role = 0; ok && role < OPERAND_COUNT; role++) {
        if (!stand->buffers[role] || !routine_writes(twin, role))
            continue;
        ok = pass_floats(stand, role, results, false);
        results += layout_span(routine_operand(twin, role));
    }
    return ok;
}

static bool compare_ways(LibrarySession *session, const Routine *twin, bool *agree)
{
    PreparedRoutine fused = stages_begin(session, twin), banded = fused;
    if (!cudnn_prepare_attention(&fused))
        return false;
    if (!fused.run)
        return true;
    Stand stand = {session, twin};
    for (int role = 0; role < OPERAND_COUNT; role++)
        stand.passage_size =
            MAX(stand.passage_size, sizeof(float) * operand_count(routine_operand(twin, role)));
    char *block = session_allocate(session, (OPERAND_COUNT + 1) * stand.passage_size);
    if (!block)
        return false;
    stand.passage = block + OPERAND_COUNT * stand.passage_size;
    for (int role = 0; role < OPERAND_COUNT; role++)
        stand.buffers[role] =
            layout_is_given(routine_operand(twin, role)) ? block + role * stand.passage_size : NULL;
    size_t count = OPERAND_COUNT * stand.passage_size / sizeof(float);
    float *got = NEW(float, count), *wanted = NEW(float, count);
    bool ok = attention_prepare_bands(&banded) && try_way(&stand, &fused, got) &&
              try_way(&stand, &banded, wanted);
    *agree = ok;
    for (size_t i = 0; i < count; i++)
        *agree &= isnan(wanted[i])
                      ? isnan(got[i])
                      : fabsf(got[i] - wanted[i]) <= TOLERANCE * (1 + fabsf(wanted[i]));
    free(got);
    free(wanted);
    return ok;
}

static bool try_twin(LibrarySession *session, const Routine *routine, bool *agrees)
{
    enum { UNTRIED, DIFFERS, AGREES };
    Routine twin = make_twin(routine);
    MapEntry *verdict = map_insert(&session->twins, &twin, sizeof twin);
    *agrees = verdict->number == AGREES;
    if (verdict->number == UNTRIED && !compare_ways(session, &twin, agrees))
        return false;
    verdict->number = *agrees ? AGREES : DIFFERS;
    return true;
}

bool attention_prepare(PreparedRoutine *prepared)
{
    if (attention_takes_tiles(&prepared->routine)) {
        prepared->run = attention_run_tiles;
        return true;
    }
    PreparedRoutine fused = *prepared;
    bool fuses = false;
    if (!cudnn_prepare_attention(&fused) ||
        (fused.run && !try_twin(prepared->session, &prepared->routine, &fuses)))
        return false;
    if (fuses)
        *prepared = fused;
    return fuses || attention_prepare_bands(prepared);
}
