/* irdiff's answer where two pipelines are compared by their launches, in words and in JSON. */
#include "analysis/diff/comparison.h"
#include "analysis/report/report.h"
#include "ir/text/json.h"

enum { OPERATOR_LIMIT = 5, LAUNCH_LIMIT = 4 }; /* that a line names, unless all are wanted */
enum { LIST_WIDTH = SCREEN_WIDTH * 3 / 2 };    /* so that a side takes two lines at most */

typedef struct {
    int generated, calls;
    double bytes;
} Totals;

static Totals totals_of(const LaunchList *list)
{
    Totals totals = {0};
    FOR_EACH (launch, &list->launches) {
        totals.generated += !launch->is_call;
        totals.calls += launch->is_call;
        totals.bytes += launch->bytes;
    }
    return totals;
}

/* "reduction (add, layer_norm)". Of many operators, the last: the first often come from far away.
 */
static const char *launch_text(const LaunchList *list, const UserLaunch *launch, bool all)
{
    Buffer text = {0};
    StringList latest = {0};
    Map seen = {0};
    for (int i = launch->operators.count - 1; i >= 0; i--) {
        const char *name =
            operator_short_name(graph_node(list->input, launch->operators.items[i])->op);
        if (!map_insert(&seen, name, strlen(name))->number++)
            vec_push(&latest, name);
    }
    int shown = all ? latest.count : MIN(latest.count, OPERATOR_LIMIT);
    buffer_printf(&text, "%s%s", launch->is_copy ? "copy" : launch->kind,
                  shown < latest.count ? " (..., "
                  : shown              ? " ("
                                       : "");
    for (int i = shown - 1; i >= 0; i--)
        buffer_printf(&text, "%s%s", latest.items[i], i ? ", " : ")");
    vec_free(&latest);
    map_free(&seen);
    return context_take(list->input->context, &text);
}

/* Launches that read alike are counted. */
static const char *launches_text(const LaunchList *list, const IdList *places, bool all)
{
    StringList texts = {0};
    Map counts = {0};
    FOR_EACH (place, places) {
        const char *text = launch_text(list, &list->launches.items[*place], all);
        if (!map_insert(&counts, text, strlen(text))->number++)
            vec_push(&texts, text);
    }
    Buffer out = {0};
    int left = places->count;
    for (int i = 0; i < texts.count; i++) {
        int count = (int)map_find(&counts, texts.items[i], strlen(texts.items[i]))->number;
        if (!all && i && (i >= LAUNCH_LIMIT || out.length + strlen(texts.items[i]) > LIST_WIDTH))
            break;
        buffer_puts(&out, i ? ", " : "");
        if (count > 1)
            buffer_printf(&out, "%d x ", count);
        buffer_puts(&out, texts.items[i]);
        left -= count;
    }
    if (left)
        buffer_printf(&out, " and %d more", left);
    vec_free(&texts);
    map_free(&counts);
    return context_take(list->input->context, &out);
}

static const char *launch_count(Context *context, int count)
{
    return context_printf(context, "%d launch%s", count, count == 1 ? "" : "es");
}

/* "4 launches became 2, and 50 MB became 38 MB" */
static const char *tallies_text(Context *context, const LaunchTally tallies[SIDES])
{
    const char *was = words_bytes(context, tallies[BEFORE].bytes);
    const char *is = words_bytes(context, tallies[AFTER].bytes);
    const char *count = launch_count(context, tallies[BEFORE].count);
    if (!tallies[BEFORE].count)
        return context_printf(context, "%s appeared, for %s",
                              launch_count(context, tallies[AFTER].count), is);
    if (!tallies[AFTER].count)
        return context_printf(context, "%s disappeared, and %s with %s", count, was,
                              tallies[BEFORE].count == 1 ? "it" : "them");
    const char *bytes = was == is ? context_printf(context, "for the same %s", was)
                                  : context_printf(context, "and %s became %s", was, is);
    if (tallies[BEFORE].count == tallies[AFTER].count)
        return context_printf(context, "%s changed, %s", count, bytes);
    return context_printf(context, "%s became %d, %s", count, tallies[AFTER].count, bytes);
}

/* Appends "gained add, mul": the operators of `own` that `other` lacks. Both are in order. */
static void print_beyond(const Graph *input, const char *verb, const IdList *own,
                         const IdList *other, Buffer *out)
{
    IdList beyond = {0};
    int at = 0;
    FOR_EACH (node, own) {
        while (at < other->count && other->items[at] < *node)
            at++;
        if (at == other->count || other->items[at] != *node)
            vec_push(&beyond, *node);
    }
    if (beyond.count) {
        buffer_printf(out, "%s%s ", out->length ? " and " : "", verb);
        nodes_print_operators(input, &beyond, MIN(beyond.count, OPERATOR_LIMIT), out);
    }
    vec_free(&beyond);
}

/* A kernel that only takes on or gives up operators, at no cost in bytes, needs just a line. */
static const char *trade_text(const LaunchDiff *diff, const LaunchChange *change)
{
    const Graph *input = diff->lists[BEFORE].input;
    const char *bytes = words_bytes(input->context, change->tallies[BEFORE].bytes);
    if (change->launches[BEFORE].count != 1 || change->launches[AFTER].count != 1 ||
        bytes != words_bytes(input->context, change->tallies[AFTER].bytes))
        return NULL;
    const UserLaunch *was = &diff->lists[BEFORE].launches.items[*change->launches[BEFORE].items];
    const UserLaunch *is = &diff->lists[AFTER].launches.items[*change->launches[AFTER].items];
    Buffer trade = {0};
    print_beyond(input, "gained", &is->operators, &was->operators, &trade);
    print_beyond(input, "lost", &was->operators, &is->operators, &trade);
    const char *text =
        trade.length && was->is_call == is->is_call
            ? context_printf(input->context, "%s %s", launch_text(&diff->lists[BEFORE], was, false),
                             trade.data)
            : NULL;
    buffer_free(&trade);
    return text;
}

static const char *place_of(const Graph *input, NodeId node)
{
    const char *place = node ? words_node_place(input, node) : "";
    const char *slash = strrchr(place, '/');
    return slash ? slash + 1 : place;
}

static void print_change(const Comparison *comparison, const LaunchChange *change, bool all,
                         Map *told, Screen *screen)
{
    const LaunchDiff *diff = comparison->launches;
    const Graph *input = diff->lists[BEFORE].input;
    bool was = change->launches[BEFORE].count, is = change->launches[AFTER].count;
    const char *place = place_of(input, change->node), *trade = trade_text(diff, change);
    screen_hanging(
        screen, 4, STYLE_NOTE,
        context_printf(input->context, "%c %s%s%s%s",
                       was && is ? '~'
                       : was     ? '-'
                                 : '+',
                       place, *place ? "  " : "",
                       trade ? trade : tallies_text(input->context, change->tallies),
                       change->count > 1
                           ? context_printf(input->context, ", in %d places", change->count)
                           : ""));
    for (int side = 0; !trade && side < SIDES; side++) {
        if (change->launches[side].count)
            screen_paragraph(screen, 4, side ? STYLE_GOOD : STYLE_BAD, "%s %s",
                             side ? "now" : "was",
                             launches_text(&diff->lists[side], &change->launches[side], all));
    }
    const char *reason = launch_change_reason(diff, change, comparison->names);
    if (reason && !map_insert(told, reason, strlen(reason))->number++)
        screen_paragraph(screen, 4, STYLE_PLAIN, "%s", reason);
}

/* That a GPU has the CPU's kernels once it is the CPU goes without saying. */
static void print_cause(DiffCause cause, CauseDepth depth, Screen *screen)
{
    cause.proof = depth != DEPTH_SIDE || cause.settings.count > 1 ? cause.proof : NULL;
    diff_cause_print(&cause, 0, screen);
}

/* The first `shown` of `order`, each run of changes above its cause. */
static void print_changes(const Comparison *comparison, const IdList *order, int shown, bool all,
                          Screen *screen)
{
    const LaunchChange *changes = comparison->launches->changes.items;
    Map told = {0};
    /* Those with no cause come last, where none below can be taken for theirs. */
    for (int cause = 0; cause <= comparison->causes.count; cause++) {
        bool is_known = cause < comparison->causes.count;
        const LaunchChange *listed = NULL;
        for (int i = 0; i < shown; i++) {
            const LaunchChange *change = &changes[order->items[i]];
            if (change->cause != (is_known ? cause : -1))
                continue;
            if (!listed)
                screen_newline(screen);
            listed = change;
            print_change(comparison, change, all, &told, screen);
        }
        if (listed && is_known)
            print_cause(comparison->causes.items[cause], listed->depth, screen);
        else if (listed)
            screen_paragraph(screen, 0, STYLE_PLAIN,
                             "The cause was not looked for, in so large a graph.");
    }
    map_free(&told);
    if (shown < order->count)
        screen_paragraph(screen, 0, STYLE_DIM, "--all lists %s.",
                         words_count(comparison->launches->lists->input->context,
                                     order->count - shown, "more change"));
}

/* The greatest change of each cause has the first claim to room. */
static IdList order_by_claim(const Comparison *comparison)
{
    const LaunchDiff *diff = comparison->launches;
    IdList order = {0}, rest = {0};
    bool *is_told = NEW(bool, comparison->causes.count + 1);
    FOR_EACH (place, &diff->ranked) {
        bool *told = &is_told[diff->changes.items[*place].cause + 1];
        vec_push(*told ? &rest : &order, *place);
        *told = true;
    }
    FOR_EACH (place, &rest)
        vec_push(&order, *place);
    vec_free(&rest);
    free(is_told);
    return order;
}

static void print_totals(const Comparison *comparison, Screen *screen)
{
    const LaunchDiff *diff = comparison->launches;
    const char *const *names = comparison->names;
    Context *context = diff->lists->input->context;
    Totals totals[] = {totals_of(&diff->lists[BEFORE]), totals_of(&diff->lists[AFTER])};
    LaunchTally tallies[SIDES];
    for (int side = 0; side < SIDES; side++)
        tallies[side] =
            (LaunchTally){totals[side].generated + totals[side].calls, totals[side].bytes};
    const char *count = launch_count(context, tallies[AFTER].count);
    const char *was = words_bytes(context, totals[BEFORE].bytes);
    const char *is = words_bytes(context, totals[AFTER].bytes);
    if (!diff->changes.count) {
        screen_paragraph(
            screen, 0, STYLE_BOLD, "%s and %s %s: %s, %s a call%s%s", names[BEFORE], names[AFTER],
            diff_is_empty(&comparison->diff) && !comparison->calls_differ ? "are the same"
                                                                          : "have the same kernels",
            count, is, was == is ? "" : " against ", was == is ? "" : was);
        return;
    }
    screen_paragraph(screen, 0, STYLE_BOLD, "%s -> %s: %s, %s a call", names[BEFORE], names[AFTER],
                     tallies[BEFORE].count == tallies[AFTER].count
                         ? context_printf(context, "still %s", count)
                         : context_printf(context, "%d -> %s", tallies[BEFORE].count, count),
                     was == is ? context_printf(context, "still %s", is)
                               : context_printf(context, "%s -> %s", was, is));
    int width = (int)MAX(strlen(names[BEFORE]), strlen(names[AFTER]));
    for (int side = 0; side < SIDES; side++)
        screen_paragraph(screen, 2, STYLE_PLAIN, "%-*s  %s, %s", width, names[side],
                         words_count(context, totals[side].generated, "generated kernel"),
                         words_count(context, totals[side].calls, "call"));
}

static void print_closing(const Comparison *comparison, Screen *screen)
{
    if (!comparison->launches->changes.count && !diff_is_empty(&comparison->diff))
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "Their nodes or types differ: --stage fusion compares those.");
    FOR_EACH (remark, &comparison->remarks)
        screen_paragraph(screen, 0, STYLE_PLAIN, "%s", *remark);
}

void comparison_print_launches(const Comparison *comparison, bool all, Screen *screen)
{
    print_totals(comparison, screen);
    IdList order = order_by_claim(comparison);
    size_t mark = screen->text.length;
    for (int shown = all ? order.count : MIN(order.count, SCREEN_HEIGHT / 2);; shown--) {
        print_changes(comparison, &order, shown, all, screen);
        print_closing(comparison, screen);
        if (all || shown <= 1 || screen_height(screen) < SCREEN_HEIGHT)
            break;
        buffer_truncate(&screen->text, mark);
    }
    vec_free(&order);
}

static void add_launch(const LaunchList *list, int place, cJSON *item)
{
    const UserLaunch *launch = &list->launches.items[place];
    json_add_text(item, "name", context_printf(list->input->context, "kernel %d", place + 1));
    cJSON *ops = cJSON_AddArrayToObject(item, "ops");
    FOR_EACH (node, &launch->operators)
        cJSON_AddItemToArray(ops, cJSON_CreateString(node_op_name(list->input, *node)));
    json_add_text(item, "work", launch->kind);
    cJSON_AddNumberToObject(item, "bytes", launch->bytes);
}

static void add_change(const Comparison *comparison, const LaunchChange *change, cJSON *groups)
{
    const LaunchDiff *diff = comparison->launches;
    const Graph *input = diff->lists[BEFORE].input;
    int was = change->launches[BEFORE].count, is = change->launches[AFTER].count;
    const char *list = !was ? "appeared" : !is ? "disappeared" : "changed";
    const char *kind = !was || !is || was == is ? list : was < is ? "split" : "merged";
    cJSON *item = json_append_object(cJSON_GetObjectItem(groups, list));
    DiffSide named = is && (!was || is <= was) ? AFTER : BEFORE;
    add_launch(&diff->lists[named], change->launches[named].items[0], item);
    json_add_text(item, "kind", kind);
    json_add_text(item, "location", graph_node(input, change->node)->location);
    LaunchTally tallies[SIDES] = {{was}, {is}};
    for (int side = 0; side < SIDES; side++) {
        cJSON *launches = cJSON_AddArrayToObject(item, side ? "after" : "before");
        FOR_EACH (place, &change->launches[side]) {
            add_launch(&diff->lists[side], *place, json_append_object(launches));
            tallies[side].bytes += diff->lists[side].launches.items[*place].bytes;
        }
    }
    json_add_text(item, "message", tallies_text(input->context, tallies));
    int cause = diff->changes.items[change->first].cause;
    json_add_text(item, "cause", cause < 0 ? NULL : comparison->causes.items[cause].message);
}

void comparison_add_launches(const Comparison *comparison, cJSON *groups, cJSON *answer)
{
    FOR_EACH (change, &comparison->launches->changes)
        add_change(comparison, change, groups);
    cJSON *sides = cJSON_AddObjectToObject(answer, "launches");
    for (int side = 0; side < SIDES; side++) {
        Totals totals = totals_of(&comparison->launches->lists[side]);
        cJSON *item = cJSON_AddObjectToObject(sides, side ? "after" : "before");
        cJSON_AddNumberToObject(item, "generated", totals.generated);
        cJSON_AddNumberToObject(item, "calls", totals.calls);
        cJSON_AddNumberToObject(item, "bytes", totals.bytes);
    }
}
