#include "analysis/inductor/schedule/timsort.h"

#include <string.h>

#include "ir/memory.h"

enum { GALLOP_STREAK = 7, SHORT_LIST = 64, RUN_LIMIT = 64 };

typedef const void *Item;

typedef struct {
    Item *items;
    int count;
    int power; /* how deep its boundary with the next run lies in the ideal tree of merges */
} SortedRun;

typedef struct {
    IsLess is_less;
    Item *items, *spare;
    int count, patience; /* the streak after which a merge starts to gallop */
    SortedRun runs[RUN_LIMIT];
    int run_count;
} Sorter;

/* Two runs are merged from their fronts, or from their backs. The shorter is held aside. */
typedef struct {
    SortedRun sides[2];
    int held;
    Item *out; /* the start of the gap that is still to be filled */
} RunMerge;

static void reverse(Item *items, int count)
{
    for (int i = 0; i < count / 2; i++) {
        Item item = items[i];
        items[i] = items[count - 1 - i];
        items[count - 1 - i] = item;
    }
}

static bool goes_before(const Sorter *sorter, Item item, Item key, bool wins_ties)
{
    return wins_ties ? !sorter->is_less(key, item) : sorter->is_less(item, key);
}

static int bisect(const Sorter *sorter, const Item *items, int low, int high, Item key,
                  bool wins_ties)
{
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (goes_before(sorter, items[middle], key, wins_ties))
            low = middle + 1;
        else
            high = middle;
    }
    return high;
}

/* How many of a run go before the key, sought in doubling steps from `start`. */
static int gallop(const Sorter *sorter, SortedRun run, int start, Item key, bool wins_ties)
{
    bool is_ahead = goes_before(sorter, run.items[start], key, wins_ties);
    int room = is_ahead ? run.count - start : start + 1, near = 0, far = 1;
    for (; far < room; near = far, far = 2 * far + 1) {
        Item item = run.items[is_ahead ? start + far : start - far];
        if (goes_before(sorter, item, key, wins_ties) != is_ahead)
            break;
    }
    far = MIN(far, room);
    return is_ahead ? bisect(sorter, run.items, start + near + 1, start + far, key, wins_ties)
                    : bisect(sorter, run.items, start - far + 1, start - near, key, wins_ties);
}

static int next_place(const RunMerge *merge, int side)
{
    return merge->held ? merge->sides[side].count - 1 : 0;
}

static Item next_item(const RunMerge *merge, int side)
{
    return merge->sides[side].items[next_place(merge, side)];
}

/* False once what is left needs no comparing. */
static bool take(RunMerge *merge, int side, int count)
{
    SortedRun *run = &merge->sides[side];
    run->count -= count;
    if (merge->held) {
        memmove((void *)(merge->out + merge->sides[0].count + merge->sides[1].count),
                (const void *)(run->items + run->count), sizeof(Item) * (size_t)count);
    } else {
        memmove((void *)merge->out, (const void *)run->items, sizeof(Item) * (size_t)count);
        merge->out += count;
        run->items += count;
    }
    return merge->sides[merge->held].count > 1 && merge->sides[!merge->held].count > 0;
}

static bool take_singly(const Sorter *sorter, RunMerge *merge)
{
    for (int streak = 0, last = -1; streak < sorter->patience;) {
        bool second_is_less = sorter->is_less(next_item(merge, 1), next_item(merge, 0));
        int side = second_is_less ? !merge->held : merge->held;
        streak = side == last ? streak + 1 : 1;
        last = side;
        if (!take(merge, side, 1))
            return false;
    }
    return true;
}

static bool take_galloping(Sorter *sorter, RunMerge *merge)
{
    sorter->patience++;
    for (int longest = GALLOP_STREAK; longest >= GALLOP_STREAK;) {
        sorter->patience -= sorter->patience > 1;
        longest = 0;
        for (int side = 0; side < 2; side++) {
            SortedRun run = merge->sides[side];
            int count =
                gallop(sorter, run, next_place(merge, side), next_item(merge, !side), !side);
            count = merge->held ? run.count - count : count;
            longest = MAX(longest, count);
            if (!take(merge, side, count) || !take(merge, !side, 1))
                return false;
        }
    }
    sorter->patience++;
    return true;
}

static void merge_runs(Sorter *sorter, int place)
{
    SortedRun first = sorter->runs[place], second = sorter->runs[place + 1];
    sorter->runs[place].count += second.count;
    if (place + 2 < sorter->run_count--)
        sorter->runs[place + 1] = sorter->runs[place + 2];

    int settled = gallop(sorter, first, 0, second.items[0], true);
    first.items += settled;
    first.count -= settled;
    if (!first.count)
        return;
    second.count = gallop(sorter, second, second.count - 1, first.items[first.count - 1], false);
    if (!second.count)
        return;

    RunMerge merge = {{first, second}, first.count > second.count, first.items};
    SortedRun *held = &merge.sides[merge.held];
    memcpy((void *)sorter->spare, (const void *)held->items, sizeof(Item) * (size_t)held->count);
    held->items = sorter->spare;
    for (bool goes_on = take(&merge, !merge.held, 1); goes_on;)
        goes_on = take_singly(sorter, &merge) && take_galloping(sorter, &merge);
    take(&merge, !merge.held, merge.sides[!merge.held].count);
    take(&merge, merge.held, held->count);
}

/* The run that stands at `items`, lengthened by insertion to `least` if there are that many. */
static SortedRun next_run(const Sorter *sorter, Item *items, int left, int least)
{
    int count = MIN(left, 2);
    bool descends = count == 2 && sorter->is_less(items[1], items[0]);
    while (count < left && sorter->is_less(items[count], items[count - 1]) == descends)
        count++;
    if (descends)
        reverse(items, count);
    for (; count < MIN(left, least); count++) {
        Item item = items[count];
        int place = bisect(sorter, items, 0, count, item, true);
        memmove((void *)(items + place + 1), (const void *)(items + place),
                sizeof(Item) * (size_t)(count - place));
        items[place] = item;
    }
    return (SortedRun){items, count};
}

/* The first binary digit in which the midpoints of two neighbours differ, as shares of the list. */
static int boundary_power(const Sorter *sorter, SortedRun first, SortedRun second)
{
    int64_t a = 2 * (first.items - sorter->items) + first.count, b = a + first.count + second.count;
    int power = 1;
    for (; a / sorter->count == b / sorter->count; power++) {
        a = a % sorter->count * 2;
        b = b % sorter->count * 2;
    }
    return power;
}

void timsort_descending(const void **items, int count, IsLess is_less)
{
    Sorter sorter = {is_less, items, NEW(Item, count / 2 + 1), count, GALLOP_STREAK};
    int least = count;
    while (least >= SHORT_LIST)
        least /= 2;
    for (int rest = count; rest >= SHORT_LIST; rest /= 2) {
        if (rest % 2) {
            least++;
            break;
        }
    }
    reverse(items, count);
    for (int done = 0; done < count;) {
        SortedRun run = next_run(&sorter, items + done, count - done, least);
        if (sorter.run_count) {
            int power = boundary_power(&sorter, sorter.runs[sorter.run_count - 1], run);
            while (sorter.run_count > 1 && sorter.runs[sorter.run_count - 2].power > power)
                merge_runs(&sorter, sorter.run_count - 2);
            sorter.runs[sorter.run_count - 1].power = power;
        }
        sorter.runs[sorter.run_count++] = run;
        done += run.count;
    }
    while (sorter.run_count > 1) {
        int place = sorter.run_count - 2;
        merge_runs(&sorter,
                   place - (place && sorter.runs[place - 1].count < sorter.runs[place + 1].count));
    }
    reverse(items, count);
    free((void *)sorter.spare);
}
