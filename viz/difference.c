/* Two graphs in one picture: the second, with what only the first has put back. */
#include "viz/picture.h"

static void mark_box(Picture *picture, NodeId node, const Change *change)
{
    int place = picture->box_of.items[node];
    Box *box = &picture->boxes.items[place];
    if (!place || box->kind == BOX_ADDED || box->kind == BOX_CHANGED)
        return;
    bool is_added = change->kind == CHANGE_ADDED;
    box->kind = is_added ? BOX_ADDED : BOX_CHANGED;
    box->remark = is_added ? NULL : change->message;
}

static void mark_changes(Picture *picture, const Diff *diff)
{
    FOR_EACH (change, &diff->changes) {
        if (change->nodes[AFTER] && picture->box_of.items[change->nodes[AFTER]])
            mark_box(picture, change->nodes[AFTER], change);
        else if (change->nodes[AFTER] &&
                 change->kind != CHANGE_ADDED) /* it is a word in its users */
            FOR_EACH_OUTPUT (value, diff->graphs[AFTER], change->nodes[AFTER])
                FOR_EACH_USE (use, diff->graphs[AFTER], value)
                    mark_box(picture, use_user(diff->graphs[AFTER], use), change);
    }
    FOR_EACH (change, &diff->group_changes)
        if (change->count)
            context_note(picture->context, &picture->notes, "%s", change->message);
}

/* Inputs and the ends of branches have no node. They are paired in order, with their like. */
static int next_nodeless(const Picture *picture, int after, BoxKind kind)
{
    for (int i = after + 1; i < picture->boxes.count; i++)
        if (!picture->boxes.items[i].node)
            return picture->boxes.items[i].kind == kind ? i : 0;
    return 0;
}

/* Gives each old box a place in the picture, adding those that were removed. */
static void place_old_boxes(Picture *picture, const Picture *old, const Diff *diff, int *places)
{
    for (int i = 1, paired = 0; i < old->boxes.count; i++) {
        Box box = old->boxes.items[i];
        if (!box.node) {
            places[i] = next_nodeless(picture, paired, box.kind);
            paired = MAX(paired, places[i]);
        } else if (diff->matches[BEFORE][box.node]) {
            places[i] = picture->box_of.items[diff->matches[BEFORE][box.node]];
            continue;
        }
        if (!places[i]) {
            places[i] = picture->boxes.count;
            vec_push(&picture->boxes,
                     (Box){BOX_REMOVED, box.title, box.detail, .scope = box.scope});
        }
    }
}

/* Gives `kind` to each edge of `picture` that `other` lacks. */
static void mark_own_edges(Picture *picture, const Picture *other, EdgeKind kind)
{
    Map known = {0};
    FOR_EACH (edge, &other->edges)
        map_insert(&known, (int[]){edge->from, edge->to}, 2 * sizeof(int));
    FOR_EACH (edge, &picture->edges)
        if (edge->kind == EDGE_DATA &&
            !map_find(&known, (int[]){edge->from, edge->to}, 2 * sizeof(int)))
            edge->kind = kind;
    map_free(&known);
}

void picture_build_diff(Picture *picture, const Diff *diff, DrawOptions options)
{
    Picture old;
    picture_build(picture, diff->graphs[AFTER], options);
    picture_build(&old, diff->graphs[BEFORE], (DrawOptions){.shows_guards = options.shows_guards});
    mark_changes(picture, diff);
    int *places = NEW(int, old.boxes.count);
    place_old_boxes(picture, &old, diff, places);
    picture_move_edges(&old, places);
    mark_own_edges(picture, &old, EDGE_ADDED);
    mark_own_edges(&old, picture, EDGE_REMOVED);
    FOR_EACH (edge, &old.edges)
        if (edge->kind == EDGE_REMOVED)
            vec_push(&picture->edges, *edge);
    free(places);
    picture_free(&old);
}
