/* Folding a picture to fit a budget: each closed part becomes a box that says what it holds. */
#include "viz/parts.h"

enum { NAMED_OPERATORS = 3 };

typedef struct {
    Picture *picture, folded;
    PartList parts;
    int *places;                /* of each box, among the folded ones */
    int modules, repeats, runs; /* folded boxes of each sort */
} Folder;

/* The last module of the part's scope, without the tracer's prefix. */
static const char *module_name(Context *context, const Part *part)
{
    const char *end = part->scope + part->scope_length, *start = end, *prefix = "__module.";
    while (start > part->scope && start[-1] != '/')
        start--;
    if (strncmp(start, prefix, strlen(prefix)) == 0)
        start += strlen(prefix);
    bool is_number = start < end && strspn(start, "0123456789") == (size_t)(end - start);
    return context_printf(context, "%s%.*s", is_number ? "module " : "", (int)(end - start), start);
}

/* "12 linear, 4 add, …" */
static const char *commonest_operators(const Picture *picture, const Part *part)
{
    Map counts = {0};
    Buffer text = {0};
    const Box *boxes = picture->boxes.items;
    for (int i = part->first; i < part->end; i++)
        map_insert(&counts, boxes[i].title, strlen(boxes[i].title))->number++;
    for (int named = 0; named < MIN((int)counts.count, NAMED_OPERATORS); named++) {
        MapEntry *best = NULL;
        for (int i = part->first; i < part->end; i++) {
            MapEntry *entry = map_find(&counts, boxes[i].title, strlen(boxes[i].title));
            best = !best || entry->number > best->number ? entry : best;
        }
        if (!best)
            break;
        buffer_printf(&text, "%s%d %s", named ? ", " : "", (int)best->number, best->key);
        best->number = 0;
    }
    buffer_puts(&text, counts.count > NAMED_OPERATORS ? ", …" : "");
    map_free(&counts);
    return context_take(picture->context, &text);
}

/* "40 nodes: 12 fused, 1 refused" */
static const char *tally(const Picture *picture, const Part *part)
{
    static const char *const words[BOX_KIND_COUNT] = {[BOX_FUSED] = "fused",
                                                      [BOX_REFUSED] = "refused",
                                                      [BOX_ADDED] = "added",
                                                      [BOX_REMOVED] = "removed",
                                                      [BOX_CHANGED] = "changed"};
    int counts[BOX_KIND_COUNT] = {0};
    for (int i = part->first; i < part->end; i++)
        counts[picture->boxes.items[i].kind]++;
    Buffer text = {0};
    buffer_count(&text, part_size(part), "node");
    for (int kind = 0; kind < BOX_KIND_COUNT; kind++)
        if (words[kind] && counts[kind])
            buffer_printf(&text, ", %d %s", counts[kind], words[kind]);
    return context_take(picture->context, &text);
}

static Box folded_box(Folder *folder, const Part *part)
{
    const Picture *picture = folder->picture;
    Box box = {BOX_FOLDED, .detail = commonest_operators(picture, part),
               .remark = tally(picture, part)};
    for (int i = part->first; i < part->end; i++) {
        NodeId last = picture->boxes.items[i].last_node;
        box.node = last && (!box.node || last < box.node) ? last : box.node;
        box.last_node = MAX(box.last_node, last);
    }
    if (part->repeats) {
        box.title = context_printf(picture->context, "the same operators, %d more time%s",
                                   part->repeats, part->repeats == 1 ? "" : "s");
        folder->repeats++;
    } else if (part->is_module) {
        box.title = module_name(picture->context, part);
        folder->modules++;
    } else {
        const char *module = module_name(picture->context, part);
        box.title = part->own ? picture->clusters.items[part->own].title
                    : *module ? context_printf(picture->context, "part of %s", module)
                              : "a run of nodes";
        folder->runs++;
    }
    return box;
}

static void add_part(Folder *folder, const Part *part, int cluster)
{
    const Picture *picture = folder->picture;
    Picture *folded = &folder->folded;
    if (!part->child_count) {
        Box box = part_size(part) == 1 && !part->own ? picture->boxes.items[part->first]
                                                     : folded_box(folder, part);
        box.cluster = cluster;
        for (int i = part->first; i < part->end; i++)
            folder->places[i] = folded->boxes.count;
        vec_push(&folded->boxes, box);
        return;
    }
    if (part->own || part->is_module) {
        Cluster around = part->own ? picture->clusters.items[part->own]
                                   : (Cluster){CLUSTER_SCOPE, module_name(picture->context, part)};
        around.parent = cluster;
        cluster = folded->clusters.count;
        vec_push(&folded->clusters, around);
    }
    for (int i = 0; i < part->child_count; i++)
        add_part(folder, &folder->parts.items[part->first_child + i], cluster);
}

static void note_folds(const Folder *folder)
{
    Picture *picture = folder->picture;
    const int counts[] = {folder->modules, folder->repeats, folder->runs};
    const char *const nouns[] = {picture->folds_by_line ? "source range" : "module",
                                 "repeated block", "other run"};
    Buffer text = {0};
    for (int i = 0; i < COUNT_OF(counts); i++)
        if (counts[i]) {
            buffer_puts(&text, text.length ? ", " : "");
            buffer_count(&text, counts[i], nouns[i]);
        }
    context_note(picture->context, &picture->notes,
                 "%d nodes are drawn as %d boxes, by folding %s; --budget or --focus shows more",
                 picture->boxes.count - 1, folder->folded.boxes.count - 1, buffer_text(&text));
    buffer_free(&text);
}

void picture_fold(Picture *picture, int budget)
{
    if (picture->boxes.count - 1 <= budget)
        return;
    Folder folder = {picture, .parts = parts_choose(picture, budget),
                     .places = NEW(int, picture->boxes.count)};
    vec_extend(&folder.folded.boxes, 1);
    vec_extend(&folder.folded.clusters, 1);
    add_part(&folder, &folder.parts.items[0], 0);
    note_folds(&folder);
    picture_move_edges(picture, folder.places);
    vec_free(&picture->boxes);
    vec_free(&picture->clusters);
    picture->boxes = folder.folded.boxes;
    picture->clusters = folder.folded.clusters;
    vec_free(&folder.parts);
    free(folder.places);
}
