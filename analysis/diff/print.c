/* irdiff's summary. */
#include "analysis/diff/comparison.h"
#include "analysis/report/report.h"

enum {
    SETTING_COLUMN_LIMIT = 32,
    SHARED_CAUSE_LIMIT = 4, /* of the group changes that are listed above one cause */
    NODE_CHANGE_LINES = 4,  /* that the groups leave for the nodes, if they need them */
    REWRITE_LIMIT = 3,
};

static void tally(Buffer *out, int count, const char *noun, const char *verb)
{
    if (!count)
        return;
    buffer_puts(out, out->length ? ", " : "");
    buffer_count(out, count, noun);
    buffer_puts(out, verb);
}

static void print_headline(const Comparison *comparison, Screen *screen)
{
    const Diff *diff = &comparison->diff;
    int groups[GROUP_MERGED + 1] = {0};
    FOR_EACH (change, &diff->group_changes)
        groups[change->kind] += change->kind == GROUP_MERGED ? change->groups[BEFORE].count : 1;
    Buffer text = {0};
    tally(&text, comparison->settings.count, "setting", " changed");
    tally(&text, groups[GROUP_DISAPPEARED], "group", " disappeared");
    tally(&text, groups[GROUP_APPEARED], "group", " appeared");
    tally(&text, groups[GROUP_SPLIT], "group", " split");
    tally(&text, groups[GROUP_MERGED], "group", " merged");
    tally(&text, groups[GROUP_CHANGED], "group", " changed");
    tally(&text, diff_count_own_changes(diff), "change", " to nodes");
    if (comparison->calls_differ)
        buffer_puts(&text, text.length ? ", other calls compile" : "other calls compile");
    if (comparison_is_same(comparison))
        screen_paragraph(screen, 0, STYLE_BOLD, "%s and %s are the same", comparison->names[BEFORE],
                         comparison->names[AFTER]);
    else
        screen_paragraph(screen, 0, STYLE_BOLD, "%s -> %s: %s%s", comparison->names[BEFORE],
                         comparison->names[AFTER], buffer_text(&text),
                         diff_is_empty(diff) ? "; the graphs are the same" : "");
    buffer_free(&text);
}

static void print_settings(const Comparison *comparison, Screen *screen)
{
    int key_width = 0, from_width = 0;
    FOR_EACH (setting, &comparison->settings) {
        key_width = MAX(key_width, (int)strlen(setting->key));
        if (strlen(setting->from) <= SETTING_COLUMN_LIMIT)
            from_width = MAX(from_width, (int)strlen(setting->from));
    }
    FOR_EACH (setting, &comparison->settings) {
        if (MAX(strlen(setting->from), strlen(setting->to)) > SETTING_COLUMN_LIMIT) {
            screen_paragraph(screen, 2, STYLE_PLAIN, "%s", setting->key);
            screen_paragraph(screen, 4, STYLE_BAD, "was %s", setting->from);
            screen_paragraph(screen, 4, STYLE_GOOD, "now %s", setting->to);
            continue;
        }
        screen_printf(screen, STYLE_PLAIN, "  %-*s  ", key_width, setting->key);
        screen_printf(screen, STYLE_BAD, "%-*s", from_width, setting->from);
        screen_printf(screen, STYLE_PLAIN, " -> ");
        screen_printf(screen, STYLE_GOOD, "%s", setting->to);
        screen_newline(screen);
    }
}

/* `was` and `is` say which sides have it. */
static void print_item(bool was, bool is, const char *message, const char *place, int count,
                       Screen *screen)
{
    Buffer text = {0};
    buffer_printf(&text, "%c %s", was && is ? '~' : was ? '-' : '+', message);
    if (!strstr(message, place))
        buffer_printf(&text, "  at %s", place);
    if (count > 1)
        buffer_printf(&text, "  (%d times)", count);
    screen_hanging(screen, 4,
                   was && is ? STYLE_NOTE
                   : was     ? STYLE_BAD
                             : STYLE_GOOD,
                   buffer_text(&text));
    buffer_free(&text);
}

static void print_group_change(const Diff *diff, const GroupChange *change, bool all,
                               Screen *screen)
{
    DiffSide side = change->groups[AFTER].count ? AFTER : BEFORE;
    const FusedGroup *group = &diff->groups[side].items[change->groups[side].items[0]];
    const char *place =
        group->nodes.count ? words_node_place(diff->graphs[side], group->nodes.items[0]) : "";
    print_item(change->groups[BEFORE].count, change->groups[AFTER].count, change->message, place,
               all ? 1 : change->count, screen);
}

void diff_cause_print(const DiffCause *cause, int indent, Screen *screen)
{
    screen_paragraph(screen, indent, STYLE_PLAIN, "Cause: %s", cause->message);
    if (cause->proof)
        screen_paragraph(screen, indent, STYLE_GOOD, "Verified: %s", cause->proof);
}

/* Moves `part` to the screen if that stays within `height`, or if it must. */
static bool append_if_fits(Screen *screen, Screen *part, int height, bool must)
{
    bool fits = must || screen_height(screen) + screen_height(part) <= height;
    if (fits)
        buffer_append(&screen->text, buffer_text(&part->text), part->text.length);
    buffer_free(&part->text);
    return fits;
}

/* Group changes of which the same is to be said. */
typedef struct {
    IdList changes;
    Screen causes;
} SharedCause;

typedef VEC(SharedCause) SharedCauseList;

static SharedCauseList collect_shared_causes(const Comparison *comparison, bool all, bool colored)
{
    int count = comparison->diff.group_changes.count;
    Screen *causes = NEW(Screen, count + 1);
    FOR_EACH (cause, &comparison->causes) {
        if (cause->group_change >= 0) {
            causes[cause->group_change].colored = colored;
            diff_cause_print(cause, 2, &causes[cause->group_change]);
        }
    }
    SharedCauseList list = {0};
    vec_reserve(&list, count);
    IdList unexplained = {0};
    Map places = {0};
    for (int i = 0; i < count; i++) {
        Buffer *text = &causes[i].text;
        bool is_listed = all || comparison->diff.group_changes.items[i].count;
        if (is_listed && !text->length) {
            vec_push(&unexplained, i);
        } else if (is_listed) {
            MapEntry *place = map_insert(&places, buffer_text(text), text->length);
            if (!place->number) {
                vec_push(&list, (SharedCause){.causes = causes[i]});
                place->number = list.count;
                *text = (Buffer){0};
            }
            vec_push(&list.items[place->number - 1].changes, i);
        }
        buffer_free(text);
    }
    /* These come last, where no cause below them can be taken for theirs. */
    FOR_EACH (change, &unexplained) {
        vec_push(&list, (SharedCause){0});
        vec_push(&vec_last(&list).changes, *change);
    }
    vec_free(&unexplained);
    map_free(&places);
    free(causes);
    return list;
}

/* Gives the number of group changes that it covers, with their repeats. */
static int print_shared_cause(const Diff *diff, const SharedCause *shared, bool all, Screen *screen)
{
    int listed = 0, unlisted = 0;
    for (int i = 0; i < shared->changes.count; i++) {
        const GroupChange *change = &diff->group_changes.items[shared->changes.items[i]];
        if (all || i < SHARED_CAUSE_LIMIT) {
            print_group_change(diff, change, all, screen);
            listed += all ? 1 : change->count;
        } else {
            unlisted += change->count;
        }
    }
    if (unlisted)
        screen_paragraph(screen, 2, STYLE_DIM, "and %d more with this cause", unlisted);
    buffer_append(&screen->text, buffer_text(&shared->causes.text), shared->causes.text.length);
    return listed + unlisted;
}

/* These two give the number of changes that there was no room for. */
static int print_group_changes(const Comparison *comparison, bool all, int height, Screen *screen)
{
    SharedCauseList list = collect_shared_causes(comparison, all, screen->colored);
    int left = comparison->diff.group_changes.count;
    bool fits = true;
    FOR_EACH (shared, &list) {
        if (fits) {
            Screen part = {.colored = screen->colored};
            int covered = print_shared_cause(&comparison->diff, shared, all, &part);
            fits = append_if_fits(screen, &part, height, all || shared == list.items);
            left -= fits ? covered : 0;
        }
        vec_free(&shared->changes);
        buffer_free(&shared->causes.text);
    }
    vec_free(&list);
    return left;
}

static int print_node_changes(const Diff *diff, bool all, int height, Screen *screen)
{
    int total = diff_count_own_changes(diff), left = total;
    FOR_EACH (change, &diff->changes) {
        if (change->with_group || !(all || change->count))
            continue;
        Screen part = {.colored = screen->colored};
        DiffSide side = change_side(change);
        print_item(change->nodes[BEFORE], change->nodes[AFTER], change->message,
                   words_node_place(diff->graphs[side], change->nodes[side]),
                   all ? 1 : change->count, &part);
        if (!append_if_fits(screen, &part, height, all || left == total))
            return left;
        left -= all ? 1 : change->count;
    }
    return 0;
}

/* What the passes did on one side alone, and then the remarks. */
static void print_closing(const Comparison *comparison, bool all, Screen *screen)
{
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        const StringList *lines = &comparison->rewrites[side];
        int shown = all || lines->count <= REWRITE_LIMIT + 1 ? lines->count : REWRITE_LIMIT;
        if (shown)
            screen_paragraph(screen, 0, STYLE_PLAIN,
                             "Only in the passes of %s:", comparison->names[side]);
        for (int i = 0; i < shown; i++)
            screen_paragraph(screen, 2, STYLE_PLAIN, "%s", lines->items[i]);
        if (shown < lines->count)
            screen_paragraph(screen, 2, STYLE_DIM, "and %d more", lines->count - shown);
    }
    FOR_EACH (remark, &comparison->remarks)
        screen_paragraph(screen, 0, STYLE_PLAIN, "%s", *remark);
}

static void print_opening(const Comparison *comparison, Screen *screen)
{
    FOR_EACH (sentence, &comparison->preamble)
        screen_paragraph(screen, 0, STYLE_PLAIN, "%s", *sentence);
    print_headline(comparison, screen);
    print_settings(comparison, screen);
    if (!diff_is_empty(&comparison->diff))
        screen_newline(screen);
}

static void print_survey(const Comparison *comparison, Screen *screen)
{
    const Survey *survey = &comparison->survey;
    Screen end = {.colored = screen->colored};
    if (survey->cause.message)
        diff_cause_print(&survey->cause, 0, &end);
    print_closing(comparison, false, &end);
    screen_paragraph(&end, 0, STYLE_DIM, "--all lists each change, and both graphs.");

    print_opening(comparison, screen);
    screen_paragraph(
        screen, 0, STYLE_BOLD,
        survey->replaced ? "%s has %s that %s lacks, in place of %d." : "%s has %s that %s lacks.",
        comparison->names[survey->side],
        words_count(comparison->diff.graphs[AFTER]->context, survey->groups.count, "group"),
        comparison->names[!survey->side], survey->replaced);
    kernel_summary_print(&survey->summary,
                         SCREEN_HEIGHT - 1 - screen_height(screen) - screen_height(&end), screen);
    append_if_fits(screen, &end, 0, true);
}

static void print_summary(const Comparison *comparison, bool all, Screen *screen)
{
    const Diff *diff = &comparison->diff;
    Screen causes = {.colored = screen->colored}, remarks = {.colored = screen->colored};
    FOR_EACH (cause, &comparison->causes) {
        if (cause->group_change < 0)
            diff_cause_print(cause, 0, &causes);
    }
    print_closing(comparison, all, &remarks);
    print_opening(comparison, screen);

    int height = SCREEN_HEIGHT - 1 - screen_height(&remarks);
    int kept = screen_height(&causes) + MIN(diff_count_own_changes(diff), NODE_CHANGE_LINES);
    int groups_left = print_group_changes(comparison, all, height - kept - 1, screen);
    if (diff->group_changes.count && kept)
        screen_newline(screen);
    int nodes_left = print_node_changes(diff, all, height - screen_height(&causes), screen);
    Buffer rest = {0};
    tally(&rest, groups_left, "more change", " to groups");
    tally(&rest, nodes_left, "more change", " to nodes");
    if (rest.length)
        screen_paragraph(screen, 0, STYLE_DIM, "%s: --all lists them.", buffer_text(&rest));
    buffer_free(&rest);
    append_if_fits(screen, &causes, height, true);
    append_if_fits(screen, &remarks, height, true);
}

void comparison_print(const Comparison *comparison, DiffLayout layout, Screen *screen)
{
    if (comparison->launches) {
        comparison_print_launches(comparison, layout.all, screen);
        return;
    }
    if (comparison->survey.groups.count && !layout.all && !layout.side_by_side) {
        print_survey(comparison, screen);
        return;
    }
    print_summary(comparison, layout.all, screen);
    if (!diff_is_empty(&comparison->diff))
        comparison_print_graphs(comparison, layout, screen);
}
