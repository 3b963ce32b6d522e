#include "codegen/cuda/listing.h"

#include "codegen/cuda/source.h"

typedef struct {
    const Graph *graph;
    UserSources *sources;
    const char *last_line; /* which need not be quoted again */
} Describer;

static void print_text(Buffer *out, const char *prefix, const char *text)
{
    buffer_puts(out, prefix);
    buffer_printable(out, text, strlen(text));
}

static void describe(void *state, NodeId node, Buffer *out)
{
    Describer *describer = state;
    const char *location = graph_node(describer->graph, node)->location;
    const char *line = location ? user_source_line(describer->sources, location) : NULL;
    print_text(out, "", node_op_name(describer->graph, node));
    if (location && (!line || !describer->last_line || strcmp(line, describer->last_line) != 0)) {
        print_text(out, " at ", location);
        print_text(out, line ? ": " : "", line ? line : "");
    }
    describer->last_line = line;
}

static void add_lines(StageView *view, const char *text, NodeId node)
{
    buffer_puts(&view->text, text);
    for (; (text = strchr(text, '\n')); text++)
        vec_push(&view->line_nodes, node);
}

/* What each nest does in the call that was seen. */
static void print_launches(const Kernel *kernel, StageView *view)
{
    Buffer line = {0};
    for (int i = 0; i < kernel->nests.count; i++) {
        const Nest *nest = &kernel->nests.items[i];
        kernel_name_nest(kernel, i, &line);
        if (nest->routine) {
            print_text(&line, " is a library's ", node_op_name(view->graph, nest->node));
        } else {
            Grid grid = cuda_grid(nest);
            buffer_printf(&line, "<<<(%u, %u), (%u, %u)>>>", grid.blocks[0], grid.blocks[1],
                          grid.threads[0], grid.threads[1]);
            if (grid.stage_count > 1)
                buffer_printf(&line, ", in %d stages", grid.stage_count);
        }
        buffer_printf(&view->text, "// %s", line.data);
        add_lines(view, "\n", kernel->node);
    }
    buffer_free(&line);
}

void cuda_list_kernel(const Kernel *kernel, const Collector *names, UserSources *sources,
                      StageView *view)
{
    const char **buffer_names = NEW(const char *, kernel->buffers.count);
    for (int i = 0; i < kernel->buffers.count; i++) {
        const Owner *owner = collector_owner(names, kernel->buffers.items[i].storage);
        buffer_names[i] = owner ? value_name(view->graph, owner->value) : NULL;
    }
    if (!view->text.length)
        add_lines(view, cuda_prelude(), 0);
    add_lines(view, "\n", 0);
    print_launches(kernel, view);
    Describer describer = {view->graph, sources};
    cuda_print_kernel(kernel, &(Captions){buffer_names, describe, &describer, &view->line_nodes},
                      &view->text);
    free(buffer_names);
}
