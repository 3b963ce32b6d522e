/* From one closed part, the weightiest is opened again and again while there is room. */
#include "viz/parts.h"

enum { PERIOD_LIMIT = 128, LEAST_REPEATED = 8, RUN_COUNT = 12 };

static bool ends_module(char character)
{
    return character == '/' || !character;
}

static uint64_t mix(uint64_t hash, uint64_t more)
{
    return (hash ^ more ^ (hash >> 29)) * 0x100000001b3U;
}

/* The length of the whole modules that two scopes begin with, up to `limit`. */
static int shared_length(const char *a, const char *b, int limit)
{
    int shared = 0;
    for (int i = 0; i <= limit; i++) {
        if (ends_module(a[i]) && ends_module(b[i]))
            shared = i;
        if (a[i] != b[i])
            break;
    }
    return shared;
}

/* Lengthens `part` over the one that follows it. */
static void join(Part *part, const Part *next)
{
    int shared =
        shared_length(part->scope, next->scope, MIN(part->scope_length, next->scope_length));
    *part = (Part){part->first,
                   next->end,
                   part->cluster,
                   .scope = part->scope,
                   .scope_length = shared,
                   .hash = mix(part->hash, next->hash)};
}

static Part joined(const Part *parts, int count)
{
    Part whole = parts[0];
    for (int i = 1; i < count; i++)
        join(&whole, &parts[i]);
    return whole;
}

/* The child of `cluster` that holds the box, or 0 if it stands there itself. */
static int child_holding(const Picture *picture, int cluster, const Box *box)
{
    int child = 0;
    for (int at = box->cluster; at && at != cluster; at = picture->clusters.items[at].parent)
        child = at;
    return child;
}

/* The boxes and the whole clusters that stand directly in a part. */
static void list_units(const Picture *picture, const Part *part, PartList *units)
{
    int cluster = part->own ? part->own : part->cluster;
    for (int i = part->first; i < part->end; i++) {
        const Box *box = &picture->boxes.items[i];
        int own = child_holding(picture, cluster, box);
        Part unit = {i,
                     i + 1,
                     cluster,
                     own,
                     box->scope,
                     (int)strlen(box->scope),
                     .hash = mix(box->kind, box->is_focus ? (uint64_t)i << 8 : 0)};
        for (const char *at = box->title; *at && box->kind != BOX_PORT; at++)
            unit.hash = mix(unit.hash, (unsigned char)*at);
        if (own && units->count && vec_last(units).own == own) {
            join(&vec_last(units), &unit);
            vec_last(units).own = own;
        } else {
            vec_push(units, unit);
        }
    }
}

/* The length of the unit's scope down to the module below `depth`; 0 if it goes no deeper. */
static int submodule_length(const Part *unit, int depth)
{
    return unit->scope_length > depth ? depth + 1 + (int)strcspn(unit->scope + depth + 1, "/") : 0;
}

static void gather_modules(PartList *parts)
{
    int depth = joined(parts->items, parts->count).scope_length, kept = 0;
    for (int i = 0, count; i < parts->count; i += count) {
        const Part *first = &parts->items[i];
        int length = submodule_length(first, depth);
        for (count = 1; length && i + count < parts->count; count++)
            if (submodule_length(first + count, depth) != length ||
                memcmp(first->scope, first[count].scope, (size_t)length) != 0)
                break;
        Part module = joined(first, count);
        module.is_module = count > 1;
        parts->items[kept++] = module;
    }
    parts->count = kept;
}

/* How often the `period` parts at `start` come again straight away. */
static int count_repeats(const PartList *parts, int start, int period)
{
    int end = start + period;
    while (end < parts->count && parts->items[end].hash == parts->items[end - period].hash)
        end++;
    return (end - start) / period - 1;
}

/* Keeps the first copy of each repeated block, and makes one part of the rest. */
static void gather_repeats(PartList *parts)
{
    int kept = 0;
    for (int i = 0; i < parts->count;) {
        int period = 1, repeats = 0;
        for (int tried = 1; tried <= PERIOD_LIMIT && i + 2 * tried <= parts->count; tried++) {
            int count = count_repeats(parts, i, tried);
            if (count * tried > repeats * period &&
                parts->items[i + (count + 1) * tried - 1].end - parts->items[i + tried].first >=
                    LEAST_REPEATED) {
                period = tried;
                repeats = count;
            }
        }
        for (int end = i + period; i < end; i++)
            parts->items[kept++] = parts->items[i];
        if (repeats) {
            Part rest = joined(&parts->items[i], repeats * period);
            rest.repeats = repeats;
            rest.is_settled = true;
            parts->items[kept++] = rest;
            i += repeats * period;
        }
    }
    parts->count = kept;
}

/* Joins neighbours, or only the neighbours that are loose operators, into runs of `length`. */
static void gather_runs(PartList *parts, int length, bool only_loose)
{
    int kept = 0;
    for (int i = 0, count; i < parts->count; i += count) {
        const Part *first = &parts->items[i];
        for (count = 0; count < length && i + count < parts->count; count++)
            if (only_loose && first[count].is_module)
                break;
        count = MAX(count, 1);
        parts->items[kept++] = joined(first, count);
    }
    parts->count = kept;
}

static bool has_modules(const PartList *parts)
{
    FOR_EACH (part, parts)
        if (part->is_module)
            return true;
    return false;
}

/* Opens a part into at most `room` others, if that can be done. Gives the boxes that it adds. */
static int open_part(const Picture *picture, PartList *parts, int place, int room)
{
    PartList children = {0};
    list_units(picture, &parts->items[place], &children);
    if (children.count > 1) {
        if (picture->clusters.items[children.items[0].cluster].kind != CLUSTER_GROUP)
            gather_modules(&children);
        if (has_modules(&children) && children.count > MIN(room, 2 * RUN_COUNT))
            gather_runs(&children, children.count, true);
        gather_repeats(&children);
    }
    /* Runs say little, so they are only made where there would be no drawing without them. */
    bool is_most = 2 * part_size(&parts->items[place]) > picture->boxes.count;
    if (children.count > room && is_most && room > 1) {
        int runs = MIN(room, RUN_COUNT);
        gather_runs(&children, (children.count + runs - 1) / runs, false);
    }
    Part *part = &parts->items[place];
    part->is_settled = true;
    int added = 0;
    if (children.count && children.count <= room && (children.count > 1 || part->own || !place)) {
        part->first_child = parts->count;
        part->child_count = children.count;
        added = children.count - 1;
        FOR_EACH (child, &children)
            vec_push(parts, *child);
    }
    vec_free(&children);
    return added;
}

/* Its size, in which what the reader came for counts for more. Zero if it is not to be opened. */
static int64_t part_weight(const Picture *picture, const Part *part)
{
    enum { MODULE_FACTOR = 8, GROUP_WEIGHT = 200, CHANGE_WEIGHT = 10000 };
    if (part->is_settled || (part_size(part) == 1 && !part->own))
        return 0;
    int64_t weight = (int64_t)part_size(part) * (part->is_module ? MODULE_FACTOR : 1);
    if (picture->clusters.items[part->own].kind == CLUSTER_GROUP)
        weight += GROUP_WEIGHT;
    for (int i = part->first; i < part->end; i++)
        if (picture->boxes.items[i].kind >= BOX_ADDED || picture->boxes.items[i].is_focus)
            weight += CHANGE_WEIGHT;
    return weight;
}

static void open_parts(const Picture *picture, PartList *parts, int budget)
{
    for (int shown = 1;;) {
        int best = 0;
        int64_t most = 0;
        for (int i = 0; i < parts->count; i++) {
            int64_t weight = part_weight(picture, &parts->items[i]);
            best = weight > most ? i : best;
            most = MAX(most, weight);
        }
        if (!most)
            return;
        shown += open_part(picture, parts, best, budget - shown + 1);
    }
}

/* A branch, a loop or what a pass made may have no scope. So as not to cut a module in two, it is
 * given the one that the boxes on both sides of it share. */
static void fill_scopes(Picture *picture)
{
    const char *before = "", *shared = NULL;
    Box *boxes = picture->boxes.items;
    for (int i = 1; i < picture->boxes.count; i++) {
        if (boxes[i].scope) {
            before = boxes[i].scope;
            shared = NULL;
            continue;
        }
        if (!shared) {
            int next = i;
            while (next < picture->boxes.count && !boxes[next].scope)
                next++;
            const char *after = next < picture->boxes.count ? boxes[next].scope : "";
            shared = context_intern(picture->context, before,
                                    (size_t)shared_length(before, after, (int)strlen(before)));
        }
        boxes[i].scope = boxes[i].cluster || boxes[i].is_control ? shared : "";
    }
}

PartList parts_choose(Picture *picture, int budget)
{
    PartList parts = {0};
    fill_scopes(picture);
    vec_push(&parts, (Part){1, picture->boxes.count, .scope = ""});
    open_parts(picture, &parts, budget);
    return parts;
}
