#include "analysis/diff/causes.h"

enum { EXPLAINED_LIMIT = 20 };

/* One side of a group's change. Its nodes are known by their origins in that side's input. */
typedef struct {
    const Diff *diff;
    int side;
    const Graph *graph;
    const FusionReport *report;
    const Change **edits; /* by origin */
    Map members;          /* what is, or was, in the groups */
} Scene;

static NodeId origin_in(const Scene *scene, NodeId compiled)
{
    NodeId origin = node_first_origin(scene->report->compilation.graph, compiled);
    return origin < scene->graph->nodes.count ? origin : 0;
}

static bool is_member(const Scene *scene, NodeId compiled)
{
    NodeId origin = origin_in(scene, compiled);
    return origin && map_find(&scene->members, &origin, sizeof origin);
}

static void add_members(Scene *scene, const GroupChange *change)
{
    const Diff *diff = scene->diff;
    for (int side = 0; side < 2; side++) {
        FOR_EACH (place, &change->groups[side]) {
            FOR_EACH (node, &diff->groups[side].items[*place].nodes) {
                NodeId own = side == scene->side ? *node : diff->matches[side][*node];
                own = node_first_origin(scene->graph, own);
                map_insert(&scene->members, &own, sizeof own);
            }
        }
    }
}

static void print_edit(const Scene *scene, const Change *edit, Buffer *out)
{
    DiffSide side = change_side(edit);
    buffer_printf(out, "the edit at %s: %s. ",
                  words_node_place(scene->diff->graphs[side], edit->nodes[side]), edit->message);
}

/* How well an operator that is left out explains the change: best if it was edited itself. */
static int relevance(const Scene *scene, const Unfused *entry)
{
    int sides = is_member(scene, entry->before) + is_member(scene, entry->after);
    bool is_edited = scene->edits[origin_in(scene, entry->node)];
    if (!is_member(scene, entry->node) && !(is_edited && sides))
        return 0;
    return 1 + !entry->acceptable + 2 * is_edited + 4 * (is_edited && !entry->acceptable);
}

static int print_refusal(const Scene *scene, Buffer *out)
{
    const FusionReport *report = scene->report;
    const Graph *graph = report->compilation.graph;
    const char *tense = scene->side ? "is" : "was";
    const Unfused *best = NULL;
    FOR_EACH (entry, &report->unfused)
        best = relevance(scene, entry) > (best ? relevance(scene, best) : 0) ? entry : best;
    FOR_EACH (split, &report->splits) {
        const Change *edit = scene->edits[origin_in(scene, split->verdict.obstacle)];
        if (best || !edit || !is_member(scene, split->node) || !is_member(scene, split->consumer))
            continue;
        print_edit(scene, edit, out);
        buffer_printf(out, "The fuser's reason %s that %s [%s].", tense,
                      words_verdict(graph, split->verdict), reason_key(split->verdict.reason));
        return 1;
    }
    if (!best)
        return 0;
    const Change *edit = scene->edits[origin_in(scene, best->node)];
    edit = edit ? edit : scene->edits[origin_in(scene, best->verdict.obstacle)];
    if (edit) {
        print_edit(scene, edit, out);
        buffer_puts(out, node_op_name(graph, best->node));
    } else {
        node_print_mention(graph, best->node, out);
    }
    buffer_printf(out, " %s not fused: %s [%s].", tense, fusion_reason(report, best),
                  reason_key(best->verdict.reason));
    return relevance(scene, best);
}

static bool takes_member(const Scene *scene, NodeId node)
{
    FOR_EACH_INPUT (input, scene->graph, node) {
        NodeId maker = node_first_origin(scene->graph, value_node(scene->graph, input));
        if (map_find(&scene->members, &maker, sizeof maker))
            return true;
    }
    return false;
}

/* With nothing refused, an operator came or went inside the group; or, for Inductor, after it. */
static void print_inner_edit(const Scene *scene, Buffer *out)
{
    FOR_EACH (change, &scene->diff->changes) {
        NodeId origin = node_first_origin(scene->graph, change->nodes[scene->side]);
        if (!out->length && origin && scene->edits[origin] &&
            (map_find(&scene->members, &origin, sizeof origin) ||
             (!scene->report && takes_member(scene, change->nodes[scene->side])))) {
            print_edit(scene, change, out);
            buffer_truncate(out, out->length - 1);
        }
    }
}

static void explain(Comparison *comparison, Scene scenes[2], const GroupChange *change)
{
    Buffer texts[2] = {{0}, {0}};
    int scores[2];
    for (int side = 0; side < 2; side++) {
        add_members(&scenes[side], change);
        scores[side] = !scenes[side].report ? 0 : print_refusal(&scenes[side], &texts[side]);
    }
    Buffer *text = &texts[scores[1] >= scores[0]];
    for (int side = 1; side >= 0; side--) {
        print_inner_edit(&scenes[side], text);
        map_free(&scenes[side].members);
    }
    if (text->length)
        vec_push(&comparison->causes,
                 (DiffCause){(int)(change - comparison->diff.group_changes.items),
                             .message = context_string(comparison->diff.graphs[AFTER]->context,
                                                       text->data)});
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
}

void causes_find_edits(Comparison *comparison, const FusionReport *const reports[2])
{
    const Diff *diff = &comparison->diff;
    Scene scenes[2];
    for (int side = 0; side < 2; side++) {
        Scene *scene = &scenes[side];
        *scene = (Scene){diff, side, diff->graphs[side], reports[side]};
        scene->edits = NEW(const Change *, scene->graph->nodes.count);
        FOR_EACH (change, &diff->changes) {
            NodeId origin = node_first_origin(scene->graph, change->nodes[side]);
            if (origin && !change->with_group && change->kind != CHANGE_MOVED &&
                !scene->edits[origin])
                scene->edits[origin] = change;
        }
    }
    int explained = 0;
    FOR_EACH (change, &diff->group_changes) {
        if (change->count && explained++ < EXPLAINED_LIMIT)
            explain(comparison, scenes, change);
    }
    free(scenes[0].edits);
    free(scenes[1].edits);
}

/* A node that a pass made stands for the one that it was made from. */
static void take_groups(GroupList *own, GroupList *compiled, const Graph *graph, const Graph *input)
{
    GroupList none = *own;
    *own = *compiled;
    *compiled = none;
    FOR_EACH (group, own) {
        int count = 0;
        FOR_EACH (node, &group->nodes) {
            NodeId origin = node_first_origin(graph, *node);
            if (origin < input->nodes.count)
                group->nodes.items[count++] = origin;
        }
        group->nodes.count = count;
    }
}

void diff_add_compiled_groups(Diff *diff, const Graph *const graphs[2])
{
    Diff compiled;
    diff_graphs(&compiled, graphs[0], graphs[1], 0);
    for (int side = 0; side < SIDES; side++)
        take_groups(&diff->groups[side], &compiled.groups[side], compiled.graphs[side],
                    diff->graphs[side]);
    FOR_EACH (change, &compiled.group_changes)
        vec_push(&diff->group_changes, *change);
    compiled.group_changes.count = 0;
    diff_free(&compiled);
}
