/* Marking a picture of a logged graph with what its history knows: the statement that each box
 * shows, its line of source, and the kernel that it went into. */
#include "viz/picture.h"

/* triton_poi…_3 for triton_poi_fused_add_mul_3, whose operators the drawing shows anyway. */
static const char *short_kernel(Context *context, const char *name)
{
    const char *middle = strstr(name, "_fused");
    return middle
               ? context_printf(context, "%.*s…%s", (int)(middle - name), name, strrchr(name, '_'))
               : NULL;
}

/* By identity: the generated kernel that holds it, if the next step is this graph's code. */
static Map index_kernels(Context *context, const PassHistory *history, int step)
{
    Map kernels = {0};
    if (step + 1 == history->steps.count || !history->steps.items[step + 1].is_code)
        return kernels;
    FOR_EACH (kernel, history_nodes(history, step + 1)) {
        const char *name = kernel->name ? short_kernel(context, kernel->name) : NULL;
        FOR_EACH (identity, &kernel->identities) {
            MapEntry *entry = map_insert(&kernels, identity, sizeof *identity);
            if (name)
                entry->pointer = !entry->pointer ? name : "several kernels";
        }
    }
    return kernels;
}

/* FX has no modules, so a large graph folds by file and by line. */
static const char *scope_of(Context *context, PassHistory *history, const LoggedNode *node)
{
    if (!node->lines.count)
        return NULL;
    const char *place =
        history_nodes(history, history_find(history, "source"))->items[node->lines.items[0]].name;
    return context_printf(context, "%.*s/%s", (int)strcspn(place, ":"), place, place);
}

void picture_add_statements(Picture *picture, PassHistory *history, int step)
{
    Context *context = picture->context;
    Map kernels = index_kernels(context, history, step);
    picture->folds_by_line = true;
    FOR_EACH (cluster, &picture->clusters)
        cluster->node = history_statement(history, step, cluster->node);
    FOR_EACH (box, &picture->boxes) {
        box->node = box->last_node = history_statement(history, step, box->node);
        if (!box->node || box->kind != BOX_OPERATOR)
            continue;
        const LoggedNode *node = &history_nodes(history, step)->items[box->node];
        const MapEntry *kernel = node->identities.count ? map_find(&kernels, node->identities.items,
                                                                   sizeof *node->identities.items)
                                                        : NULL;
        box->scope = box->scope ? box->scope : scope_of(context, history, node);
        box->remark = kernel ? kernel->pointer : NULL;
        box->kind = box->remark ? BOX_KERNEL : box->kind;
    }
    map_free(&kernels);
}
