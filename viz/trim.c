/* Leaving things out of a picture: boxes far from the focus, and edges too costly to lay out. */
#include "viz/picture.h"

/* dot puts a dummy node on every rank that an edge crosses, and its time goes by their number. */
enum { EDGE_LIMIT = 800, CROSSED_RANK_LIMIT = 2000 };

void picture_move_edges(Picture *picture, const int *places)
{
    Map seen = {0};
    int kept = 0;
    FOR_EACH (old, &picture->edges) {
        Edge edge = *old;
        edge.from = places[edge.from];
        edge.to = places[edge.to];
        if (!edge.from || !edge.to || edge.from == edge.to)
            continue;
        MapEntry *entry = map_insert(&seen, (int[]){edge.from, edge.to}, 2 * sizeof(int));
        if (!entry->number) {
            picture->edges.items[kept++] = edge;
            entry->number = kept;
            continue;
        }
        Edge *first = &picture->edges.items[entry->number - 1];
        if (edge.kind != EDGE_CONTROL && first->shape != edge.shape)
            first->shape = "several";
    }
    picture->edges.count = kept;
    map_free(&seen);
}

/* Each box's distance from the focus, plus one; 0 past `depth`. */
static void measure_distances(const Picture *picture, int depth, int *distances)
{
    bool grew = true;
    for (int reach = 1; reach <= depth && grew; reach++) {
        grew = false;
        FOR_EACH (edge, &picture->edges) {
            int *from = &distances[edge->from], *to = &distances[edge->to];
            if (MAX(*from, *to) == reach && !MIN(*from, *to)) {
                *(*from ? to : from) = reach + 1;
                grew = true;
            }
        }
    }
}

void picture_focus(Picture *picture, int depth)
{
    int count = picture->boxes.count, *places = NEW(int, count), kept = 1;
    bool has_focus = false;
    for (int i = 1; i < count; i++)
        has_focus |= places[i] = picture->boxes.items[i].is_focus;
    if (has_focus) {
        measure_distances(picture, depth, places);
        for (int i = 1; i < count; i++)
            if (places[i])
                picture->boxes.items[places[i] = kept++] = picture->boxes.items[i];
        picture->boxes.count = kept;
        picture_move_edges(picture, places);
    }
    if (!has_focus)
        context_note(picture->context, &picture->notes, "the focus has no box, so all is drawn");
    else if (kept < count)
        context_note(picture->context, &picture->notes,
                     "%d of %d boxes are drawn: those within --depth %d of the focus", kept - 1,
                     count - 1, depth);
    free(places);
}

typedef struct {
    int span, edge;
} Length;

static int shortest_first(const void *left, const void *right)
{
    const Length *a = left, *b = right;
    return a->span != b->span ? a->span - b->span : a->edge - b->edge;
}

/* The longest path to each box. One that only gives is drawn next to its first user. */
static int *estimate_ranks(const Picture *picture)
{
    int count = picture->boxes.count, *ranks = NEW(int, count);
    for (int box = 1; box < count; box++)
        FOR_EACH (edge, &picture->edges)
            if (MAX(edge->from, edge->to) == box)
                ranks[box] = MAX(ranks[box], ranks[MIN(edge->from, edge->to)] + 1);
    for (int box = 1; box < count; box++) {
        int first_user = count;
        FOR_EACH (edge, &picture->edges)
            if (edge->from == box)
                first_user = MIN(first_user, ranks[edge->to]);
        if (!ranks[box] && first_user < count)
            ranks[box] = first_user - 1;
    }
    return ranks;
}

void picture_bound_edges(Picture *picture)
{
    int *places = NEW(int, picture->boxes.count);
    for (int i = 0; i < picture->boxes.count; i++)
        places[i] = i;
    picture_move_edges(picture, places);
    int *ranks = estimate_ranks(picture), count = picture->edges.count, crossed = 0;
    VEC(Length) lengths = {0};
    FOR_EACH (edge, &picture->edges)
        vec_push(&lengths, (Length){abs(ranks[edge->to] - ranks[edge->from]), lengths.count});
    vec_sort(&lengths, shortest_first);
    for (int i = 0; i < lengths.count; i++) {
        crossed += lengths.items[i].span;
        if (i >= EDGE_LIMIT || crossed > CROSSED_RANK_LIMIT)
            picture->edges.items[lengths.items[i].edge].from = 0;
    }
    picture_move_edges(picture, places);
    if (picture->edges.count < count)
        context_note(picture->context, &picture->notes,
                     "the longest %d of %d edges are left out, to keep the layout quick",
                     count - picture->edges.count, count);
    vec_free(&lengths);
    free(ranks);
    free(places);
}
