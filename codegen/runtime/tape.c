#include "codegen/runtime/tape.h"

enum { ALIGNMENT = 64 };

typedef struct {
    Storage *storage;
    int last; /* the launch after which nothing needs it */
    int64_t start, size;
} Place;

typedef struct {
    VEC(Place) places;
    Map numbers; /* one more than that of a storage's place */
    IdList live; /* in the order of their starts */
    int64_t size;
} Planner;

static void need_until(Planner *planner, const Storage *storage, int launch)
{
    const MapEntry *entry = map_find(&planner->numbers, &storage, sizeof(Storage *));
    if (entry)
        planner->places.items[entry->number - 1].last = launch;
}

static void keep(Planner *planner, const Datum *data, int count)
{
    for (const Datum *datum = data; datum < data + count; datum++) {
        if (datum_has_items(*datum))
            keep(planner, datum->list->items, datum->list->count);
        else if (datum->kind == DATUM_TENSOR)
            need_until(planner, datum->tensor->storage, INT32_MAX);
    }
}

static void find_lifetimes(Planner *planner, const Tape *tape)
{
    for (int i = 0; i < tape->launches.count; i++) {
        const Kernel *kernel = &tape->launches.items[i].kernel;
        FOR_EACH (made, &kernel->made) {
            Storage *storage = (*made)->storage;
            vec_push(
                &planner->places,
                (Place){storage, i, .size = (int64_t)(storage->size / ALIGNMENT + 1) * ALIGNMENT});
            map_insert(&planner->numbers, &storage, sizeof(Storage *))->number =
                planner->places.count;
        }
        FOR_EACH (buffer, &kernel->buffers)
            need_until(planner, buffer->storage, i);
    }
}

/* In the first gap that is large enough, which is the likeliest to be in the cache still. */
static bool place_at(Planner *planner, int number, int launch)
{
    Place *place = &planner->places.items[number];
    IdList *live = &planner->live;
    int kept = 0, after = -1;
    FOR_EACH (id, live) {
        const Place *other = &planner->places.items[*id];
        if (other->last < launch)
            continue;
        if (after < 0 && other->start - place->start >= place->size)
            after = kept;
        else if (after < 0)
            place->start = other->start + other->size;
        live->items[kept++] = *id;
    }
    live->count = kept;
    vec_push(live, number);
    if (after >= 0) {
        memmove(live->items + after + 1, live->items + after,
                sizeof(int32_t) * (size_t)(kept - after));
        live->items[after] = number;
    }
    int64_t end = 0;
    bool fits = !__builtin_add_overflow(place->start, place->size, &end);
    planner->size = MAX(planner->size, end);
    return fits;
}

bool tape_plan(Tape *tape, Heap *heap, const Datum *kept, int kept_count, Diagnostic *diagnostic)
{
    Planner planner = {0};
    vec_reserve(&planner.places, tape->launches.count);
    find_lifetimes(&planner, tape);
    keep(&planner, kept, kept_count);
    bool fits = true;
    for (int i = 0, number = 0; i < tape->launches.count; i++) {
        for (int left = tape->launches.items[i].kernel.made.count; fits && left > 0; left--)
            fits = place_at(&planner, number++, i);
    }
    Tensor whole = {DTYPE_BYTE, 1, (Size[]){size_of(planner.size)}, (Size[]){size_of(1)},
                    .storage = &tape->workspace};
    fits = fits && heap_provide(heap, &whole, diagnostic);
    for (int i = 0; fits && i < planner.places.count; i++)
        planner.places.items[i].storage->bytes =
            tape->workspace.bytes + planner.places.items[i].start;
    FOR_EACH (launch, &tape->launches)
        launch_bind(launch);
    vec_free(&planner.places);
    vec_free(&planner.live);
    map_free(&planner.numbers);
    return fits;
}

void tape_clear(Tape *tape)
{
    FOR_EACH (launch, &tape->launches)
        kernel_free(&launch->kernel);
    vec_free(&tape->launches);
}
