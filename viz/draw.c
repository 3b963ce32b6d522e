#include "viz/draw.h"

#include <gvc.h>
#include <unistd.h>

#include "ir/file.h"
#include "ir/installation.h"
#include "viz/dot.h"
#include "viz/picture.h"

#ifdef __SANITIZE_ADDRESS__
#pragma GCC visibility push(default)
#include <sanitizer/lsan_interface.h>

/* Graphviz and the font libraries under it keep memory that nothing can free. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libgvc\nleak:libgvplugin\nleak:libcgraph\nleak:libpathplan\nleak:libpango\n"
           "leak:libfontconfig\n";
}

const char *__lsan_default_options(void);
const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}
#pragma GCC visibility pop
#endif

static int ignore_message(char *message) /* NOLINT(readability-non-const-parameter) */
{
    (void)message;
    return 0;
}

/* A wheel brings a font, since without one a PNG has boxes for letters. */
static void use_bundled_fonts(void)
{
    char *settings = installation_path("lib/irscope/bundled/fonts/fonts.conf");
    if (settings && access(settings, R_OK) == 0)
        setenv("FONTCONFIG_FILE", settings, 0);
    free(settings);
}

/* Graphviz's Pango plugin keeps a pointer to a font name that the context owns, and reads it in the
 * next layout. So a process has one context, which is never freed. */
static GVC_t *lasting_context(void)
{
    static GVC_t *context;
    if (!context) {
        use_bundled_fonts();
        context = gvContext();
    }
    return context;
}

/* By default an object's id is the address of its name, and clusters are laid out in the order of
 * their ids. Declining the name gets it a serial number, so the heap cannot change a drawing. */
/* NOLINTNEXTLINE(readability-non-const-parameter) */
static long number_serially(void *state, int kind, char *name, IDTYPE *id, int creates)
{
    return name ? 0 : AgIdDisc.map(state, kind, NULL, id, creates);
}

static Agraph_t *read_dot(const Buffer *dot, Agiddisc_t *ids)
{
    Agdisc_t discipline = AgDefaultDisc;
    *ids = AgIdDisc;
    ids->map = number_serially;
    discipline.id = ids;
    FILE *text = fmemopen(dot->data, dot->length, "r");
    Agraph_t *graph = text ? agread(text, &discipline) : NULL;
    if (text)
        fclose(text);
    return graph;
}

static bool render(const Buffer *dot, DrawFormat format, Buffer *out, Diagnostic *diagnostic)
{
    const char *name = format == DRAW_PNG ? "png" : "svg";
    agusererrf handler = agseterrf(ignore_message);
    GVC_t *graphviz = lasting_context();
    Agiddisc_t ids; /* which the graph keeps a pointer to */
    Agraph_t *graph = read_dot(dot, &ids);
    if (graph && format == DRAW_PNG) /* in inches: a larger one is scaled down */
        agsafeset(graph, "size", "100,100", "");
    char *data = NULL;
    unsigned length = 0;
    bool is_laid_out = graph && gvLayout(graphviz, graph, "dot") == 0;
    bool is_drawn = is_laid_out && gvRenderData(graphviz, graph, name, &data, &length) == 0;
    if (is_drawn)
        buffer_append(out, data, length);
    gvFreeRenderData(data);
    if (is_laid_out)
        gvFreeLayout(graphviz, graph);
    if (graph)
        agclose(graph);
    agseterrf(handler);
    return is_drawn ||
           diagnose(diagnostic, "Graphviz could not draw this as %s; -o FILE.dot needs no layout",
                    name);
}

static int budget_of(DrawOptions options)
{
    return options.budget > 0 ? MIN(options.budget, DRAW_BUDGET_LIMIT) : DRAW_USUAL_BUDGET;
}

/* Cuts the picture down to size, writes it, and frees it. */
static bool finish(Picture *picture, DrawOptions options, Buffer *out, StringList *notes,
                   Diagnostic *diagnostic)
{
    if (options.focus)
        picture_focus(picture, options.depth);
    picture_fold(picture, budget_of(options));
    picture_bound_edges(picture);
    FOR_EACH (note, &picture->notes)
        context_note(picture->context, notes, "%s", *note);
    Buffer dot = {0};
    picture_print_dot(picture, options.title, options.format == DRAW_DOT ? out : &dot);
    bool is_drawn = options.format == DRAW_DOT || render(&dot, options.format, out, diagnostic);
    buffer_free(&dot);
    picture_free(picture);
    return is_drawn;
}

bool draw_step(PassHistory *history, int step, DrawOptions options, Buffer *out, StringList *notes,
               Diagnostic *diagnostic)
{
    const Graph *graph = history_graph(history, step);
    if (!graph)
        return diagnose(diagnostic, "%s has no graph to draw", history->steps.items[step].name);
    Picture picture;
    options.spares_ports = history->logged && !options.focus;
    picture_build(&picture, graph, options);
    (history->logged ? picture_add_statements : picture_add_reasons)(&picture, history, step);
    return finish(&picture, options, out, notes, diagnostic);
}

bool draw_diff(const Diff *diff, DrawOptions options, Buffer *out, StringList *notes,
               Diagnostic *diagnostic)
{
    if (!diff->graphs[BEFORE] || !diff->graphs[AFTER])
        return diagnose(diagnostic, "there are no two graphs to draw");
    Picture picture;
    picture_build_diff(&picture, diff, options);
    return finish(&picture, options, out, notes, diagnostic);
}

bool draw_timeline(const Timeline *timeline, DrawOptions options, Buffer *out, StringList *notes,
                   Diagnostic *diagnostic)
{
    if (!timeline->entries.count)
        return diagnose(diagnostic,
                        "%s shows no compilation to draw; -o FILE.html has its findings",
                        timeline->log->name);
    Buffer dot = {0};
    dot_print_timeline(timeline, options.title, budget_of(options),
                       options.format == DRAW_DOT ? out : &dot, notes);
    bool is_drawn = options.format == DRAW_DOT || render(&dot, options.format, out, diagnostic);
    buffer_free(&dot);
    return is_drawn;
}

bool draw_format_of(const char *path, DrawFormat *format)
{
    static const char *const endings[] = {
        [DRAW_SVG] = ".svg", [DRAW_PNG] = ".png", [DRAW_DOT] = ".dot"};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (path_ends_with(path, endings[i])) {
            *format = (DrawFormat)i;
            return true;
        }
    return false;
}
