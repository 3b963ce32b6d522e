#include "codegen/cuda/ptx.h"

#include "codegen/modules/backend.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

static const char *after(const char *text, const char *marker)
{
    const char *found = text ? strstr(text, marker) : NULL;
    return found ? found + strlen(marker) : NULL;
}

/* The number just before `unit` in one function's part of the report, or 0 if it has none. */
static int figure(const char *part, const char *unit)
{
    const char *at = strstr(part, unit);
    if (!at)
        return 0;
    while (at > part && at[-1] >= '0' && at[-1] <= '9')
        at--;
    return (int)strtol(at, NULL, 10);
}

KernelResources ptx_resources(const Buffer *report, const char *name)
{
    KernelResources resources = {0};
    Buffer part = {0};
    buffer_printf(&part, "Function properties for %.*s\n", (int)strspn(name, NAME_LETTERS), name);
    const char *start = after(buffer_text(report), part.data), *used = after(start, "Used ");
    if (used) {
        buffer_truncate(&part, 0);
        buffer_append(&part, start, (size_t)(used - start) + strcspn(used, "\n"));
        resources = (KernelResources){
            figure(part.data, " registers"), figure(part.data, " bytes smem"),
            figure(part.data, " bytes stack frame"), figure(part.data, " bytes spill stores")};
    }
    buffer_free(&part);
    return resources;
}

static void print_resources(const char *name, const Buffer *report, Buffer *out)
{
    KernelResources taken = ptx_resources(report, name);
    buffer_printf(out, "//   %.*s: ", (int)strspn(name, NAME_LETTERS), name);
    if (taken.registers)
        buffer_printf(out, "%d registers, %d B of shared memory, %d B of stack, %d B spilled\n",
                      taken.registers, taken.shared_size, taken.stack_size, taken.spilled);
    else
        buffer_puts(out, "ptxas reported nothing\n");
}

/* The name of the function that a line declares after `keyword`, or NULL. */
static const char *declared_on(const char *line, const char *keyword)
{
    return strncmp(line, keyword, strlen(keyword)) == 0 ? line + strlen(keyword) : NULL;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return *line ? line + 1 : line;
}

static const char *kernel_declared_on(const char *line)
{
    const char *name = after(declared_on(line, "extern \"C\" __global__"), "kernel_");
    return name ? name - strlen("kernel_") : NULL;
}

void ptx_keep_functions(StageView *view, const Map *names)
{
    Buffer text = {0};
    bool drops = false;
    int number = 0, kept = 0;
    for (const char *line = buffer_text(&view->text); *line; line = next_line(line), number++) {
        const char *name = kernel_declared_on(line);
        drops |= name && !map_find(names, name, strspn(name, NAME_LETTERS));
        if (!drops) {
            buffer_append(&text, line, (size_t)(next_line(line) - line));
            view->line_nodes.items[kept++] = view->line_nodes.items[number];
        }
        drops &= *line != '}';
    }
    buffer_free(&view->text);
    view->text = text;
    view->line_nodes.count = kept;
}

/* Lists the kernels of the source in its order, and gives `nodes` the node of each. */
static void list_kernels(const StageView *view, const Buffer *report, Map *nodes, Buffer *out)
{
    int number = 0;
    for (const char *line = view->text.data; *line; line = next_line(line), number++) {
        const char *name = kernel_declared_on(line);
        if (!name)
            continue;
        map_insert(nodes, name, strspn(name, NAME_LETTERS))->number =
            view->line_nodes.items[number];
        print_resources(name, report, out);
    }
}

/* A line is known to come from a kernel, but not from which of its nodes. */
static void trace_lines(StageView *view, const Map *nodes)
{
    NodeId node = 0;
    view->line_nodes.count = 0;
    for (const char *line = view->text.data; *line; line = next_line(line)) {
        const char *name = declared_on(line, ".visible .entry ");
        const MapEntry *entry = name ? map_find(nodes, name, strspn(name, NAME_LETTERS)) : NULL;
        node = entry ? (NodeId)entry->number : node;
        vec_push(&view->line_nodes, node);
        node = *line == '}' ? 0 : node;
    }
}

bool ptx_translate(StageView *view, const char *architecture, Buffer *report,
                   Diagnostic *diagnostic)
{
    const CudaModule *module = cuda_module_load(NULL, diagnostic);
    if (!module || !view->text.length)
        return module;
    Buffer ptx = {0}, text = {0};
    Map nodes = {0};
    bool is_compiled = module->translate(view->text.data, architecture, &ptx, report, diagnostic);
    if (is_compiled) {
        buffer_printf(&text, "// What each kernel takes on %s:\n", architecture);
        list_kernels(view, report, &nodes, &text);
        buffer_printf(&text, "\n%s", buffer_text(&ptx));
        buffer_free(&view->text);
        view->text = text;
        trace_lines(view, &nodes);
    }
    buffer_free(&ptx);
    map_free(&nodes);
    return is_compiled;
}
