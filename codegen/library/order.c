/* The order of rows. Each number becomes a key that compares as an unsigned integer, so that one
 * stable sort serves every dtype and both directions. Threads share the rows. */
#include <string.h>

#include "codegen/library/session.h"

enum { SHORT_RUN = 40, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

typedef struct {
    uint64_t key;
    int64_t place;
} Entry;

typedef struct {
    int64_t capacity; /* of each of a thread's two lists of entries */
    size_t lists_offset;
} Plan;

/* Both zeros have one key, and every NaN has the largest. */
static inline uint64_t key_at(const void *row, Dtype dtype, int64_t place)
{
    const uint64_t sign = UINT64_C(1) << 63;
    if (dtype == DTYPE_LONG)
        return ((const uint64_t *)row)[place] ^ sign;
    double real = dtype == DTYPE_FLOAT ? ((const float *)row)[place] : ((const double *)row)[place];
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    uint64_t negates = -(bits >> 63), magnitude = bits & ~sign;
    return real != real ? UINT64_MAX << 32 : sign + ((magnitude ^ negates) - negates);
}

static void sort_by_insertion(Entry *entries, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        Entry entry = entries[i];
        int64_t at = i;
        for (; at > 0 && entries[at - 1].key > entry.key; at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

/* A digit at a time from the lowest, passing over the bits that all keys share. */
static void sort_by_digits(Entry *entries, Entry *spare, int64_t count)
{
    uint64_t differing = 0;
    for (int64_t i = 1; i < count; i++)
        differing |= entries[i].key ^ entries[0].key;
    Entry *from = entries, *to = spare;
    while (differing) {
        int shift = __builtin_ctzll(differing);
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
        int64_t starts[DIGITS + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[(from[i].key >> shift) % DIGITS + 1]++;
        for (int digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (int64_t i = 0; i < count; i++)
            to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
        Entry *filled = to;
        to = from;
        from = filled;
    }
    if (from != entries)
        memcpy(entries, from, sizeof(Entry) * (size_t)count);
}

static void sort(Entry *entries, Entry *spare, int64_t count)
{
    if (count <= SHORT_RUN)
        sort_by_insertion(entries, count);
    else
        sort_by_digits(entries, spare, count);
}

/* Whenever the list is full it is cut back to those wanted, and the last of these then bars the
 * rest of the row. So a top-k costs little more than one comparison an element. */
static inline void order_row(const PreparedRoutine *prepared, const void *row, Dtype dtype,
                             Entry *entries)
{
    const Routine *routine = &prepared->routine;
    int64_t capacity = ((const Plan *)prepared->plan)->capacity, count = 0;
    int64_t length = routine->left.sizes[1], wanted = routine->result.sizes[1];
    uint64_t flip = routine->kind == ROUTINE_DESCENDING ? UINT64_MAX : 0, bar = UINT64_MAX;
    for (int64_t place = 0; place < length; place++) {
        uint64_t key = key_at(row, dtype, place) ^ flip;
        if (key >= bar && count >= wanted)
            continue;
        if (count == capacity) {
            sort(entries, entries + capacity, count);
            count = wanted;
            bar = entries[wanted - 1].key;
        }
        entries[count++] = (Entry){key, place};
    }
    sort(entries, entries + capacity, count);
}

static void order_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    const RoutineOperand *keys = &prepared->routine.left;
    int64_t length = keys->sizes[1], wanted = prepared->routine.result.sizes[1];
    Entry *entries = (Entry *)session_scratch(prepared, plan->lists_offset) +
                     threads_rank() * 2 * plan->capacity;
    ThreadShare rows = threads_part(keys->sizes[0]);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        if (keys->dtype == DTYPE_FLOAT)
            order_row(prepared, at->left + row * length, DTYPE_FLOAT, entries);
        else
            order_row(prepared, (const int64_t *)at->left + row * length, keys->dtype, entries);
        for (int64_t i = 0; i < wanted; i++)
            ((int64_t *)at->result)[row * wanted + i] = entries[i].place;
    }
}

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    Plan *plan = NEW_PLAN(prepared, Plan);
    int64_t wanted = routine->result.sizes[1];
    plan->capacity = MIN(wanted < SHORT_RUN / 2 ? 2 * wanted : 4 * wanted, routine->left.sizes[1]);
    int64_t threads = routine->left.sizes[0] > 1 ? prepared->session->thread_count : 1;
    plan->lists_offset = session_reserve(prepared, sizeof(Entry) * 2 * plan->capacity * threads);
    prepared->left = stage_in_place(&routine->left);
    prepared->result = stage_in_place(&routine->result);
    return true;
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const RoutineOperand *keys = &prepared->routine.left;
    session_share(order_share, prepared, at,
                  keys->sizes[0] > 1 && operand_count(keys) >= PARALLEL_ELEMENTS / 4);
    return true;
}

const Algorithm row_order = {prepare, run};
