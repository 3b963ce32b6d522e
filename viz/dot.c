/* A picture in the DOT language. The colours are Okabe and Ito's, and each comes with a shape, a
 * line or a sign of its own. Users' text only ever goes into HTML-like labels. */
#include "viz/dot.h"

#include <utf8proc.h>

#include "ir/columns.h"
#include "viz/paths.h"
#include "viz/picture.h"

enum { BOX_COLUMNS = 40, CAPTION_COLUMNS = 120, LINE_LIMIT = 5, NOTE_LIMIT = 6 };

typedef struct {
    const char *meaning, *sign, *line, *fill, *attributes;
} Look;

static const Look box_looks[BOX_KIND_COUNT] = {
    [BOX_OPERATOR] = {"not fused", "", "#555555", "#ffffff", ""},
    [BOX_PORT] = {NULL, "", "#555555", "#eeeeee", ", shape=ellipse, margin=0"},
    [BOX_FUSED] = {"fused, in a group's frame", "", "#0072b2", "#cfe8f8",
                   ", style=\"filled,rounded\""},
    [BOX_KERNEL] = {"in a generated kernel", "", "#0072b2", "#cfe8f8",
                    ", style=\"filled,rounded\""},
    [BOX_REPEATED] = {"computed again", "↻ ", "#0072b2", "#ffffff",
                      ", style=\"filled,rounded,dashed\""},
    [BOX_REFUSED] = {"refused by the fuser", "× ", "#d55e00", "#fbe6d5", ", penwidth=2"},
    [BOX_GUARD] = {"guard", "? ", "#cc79a7", "#f7e6ef", ", shape=octagon"},
    [BOX_FOLDED] = {"folded", "» ", "#555555", "#fbf8d0", ", shape=box3d, margin=\"0.14,0.08\""},
    [BOX_ADDED] = {"added", "+ ", "#009e73", "#d0f0e6", ", penwidth=2"},
    [BOX_REMOVED] = {"removed", "− ", "#d55e00", "#fbe6d5", ", style=\"filled,dashed\""},
    [BOX_CHANGED] = {"changed", "~ ", "#e69f00", "#fcefd0", ", penwidth=2"},
};

static const char *const cluster_looks[CLUSTER_KIND_COUNT] = {
    [CLUSTER_BLOCK] = "style=dashed; color=\"#555555\"; fontcolor=\"#333333\"; penwidth=1",
    [CLUSTER_GROUP] = ("style=\"rounded,filled\"; color=\"#0072b2\"; fillcolor=\"#f2f9fd\"; "
                       "fontcolor=\"#0072b2\"; penwidth=2"),
    [CLUSTER_SCOPE] = "style=solid; color=\"#bbbbbb\"; fontcolor=\"#333333\"; penwidth=1",
};

static const Look edge_looks[] = {
    [EDGE_DATA] = {.sign = "", .attributes = ""},
    [EDGE_CONTROL] = {.sign = "", .attributes = "style=dotted"},
    [EDGE_REFUSED] = {.sign = "× ",
                      .attributes = "style=dashed, penwidth=2, color=\"#d55e00\", "
                                    "fontcolor=\"#a84a00\""},
    [EDGE_ADDED] = {.sign = "", .attributes = "penwidth=2.5, color=\"#009e73\""},
    [EDGE_REMOVED] = {.sign = "", .attributes = "style=dashed, color=\"#d55e00\""},
};

/* The length of the character at `text`, or 0 if it is malformed, a control, or barred from XML. */
static size_t character_length(const char *text, size_t left)
{
    int32_t code;
    ssize_t length = utf8proc_iterate((const uint8_t *)text, (ssize_t)left, &code);
    bool is_shown = length > 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC;
    return is_shown && (code | 1) != 0xffff ? (size_t)length : 0;
}

/* Graphviz expands \N and its like even in these labels, so backslashes are doubled. Its lexer
 * mangles a bare ], so that is an entity too. */
static void print_escaped(const char *text, size_t length, Buffer *out)
{
    for (size_t i = 0; i < length;) {
        size_t size = character_length(text + i, length - i);
        if (!size)
            buffer_printf(out, "\\\\x%02x", (unsigned char)text[i]);
        else if (text[i] == '\\')
            buffer_puts(out, "\\\\");
        else if (strchr("&<>\"]", text[i]))
            buffer_printf(out, "&#%d;", text[i]);
        else
            buffer_append(out, text + i, size);
        i += MAX(size, 1);
    }
}

void dot_print_text(const char *whole, int columns, Buffer *out)
{
    Buffer shortened = {0};
    paths_shorten(whole, &shortened);
    const char *text = buffer_text(&shortened);
    if (!*text)
        buffer_putc(out, ' '); /* an empty element is a syntax error */
    for (int line = 0; *text && line < LINE_LIMIT; line++) {
        size_t fitting = MIN(columns_fit(text, columns), 4 * (size_t)columns), length = fitting;
        while (length && text[length] && text[length] != ' ')
            length--;
        length = length ? length : MAX(fitting, 1);
        buffer_puts(out, line ? "<br/>" : "");
        print_escaped(text, length, out);
        text += length + (text[length] == ' ');
    }
    buffer_puts(out, *text ? "…" : "");
    buffer_free(&shortened);
}

static void print_row(const char *sign, const char *text, int points, int columns, Buffer *out)
{
    if (!text)
        return;
    buffer_printf(out, "<tr><td><font point-size=\"%d\">%s", points, sign);
    dot_print_text(text, columns, out);
    buffer_puts(out, "</font></td></tr>");
}

static void print_box(const Box *box, int place, Buffer *out)
{
    const Look *look = &box_looks[box->kind];
    /* Rows, since plain lines are set so close that the _ of relu_ is lost. */
    buffer_printf(out, "  b%d [label=<<table border=\"0\" cellspacing=\"0\" cellpadding=\"1\">",
                  place);
    print_row(look->sign, box->title, 13, BOX_COLUMNS, out);
    print_row("", box->detail, 10, BOX_COLUMNS, out);
    print_row("", box->remark, 10, BOX_COLUMNS, out);
    buffer_puts(out, "</table>>");
    if (box->last_node > box->node)
        buffer_printf(out, ", id=n%d_%d", box->node, box->last_node);
    else if (box->node)
        buffer_printf(out, ", id=n%d", box->node);
    if (box->kind != BOX_OPERATOR)
        buffer_printf(out, ", color=\"%s\", fillcolor=\"%s\"", look->line, look->fill);
    buffer_printf(out, "%s%s]\n", look->attributes, box->is_focus ? ", peripheries=2" : "");
}

static bool cluster_holds(const Picture *picture, int cluster, int inner)
{
    while (inner > cluster)
        inner = picture->clusters.items[inner].parent;
    return inner == cluster;
}

/* Closes and opens clusters to get from one to another. */
static void change_cluster(const Picture *picture, int from, int to, Buffer *out)
{
    if (from == to)
        return;
    if (!cluster_holds(picture, from, to)) {
        buffer_puts(out, "  }\n");
        change_cluster(picture, picture->clusters.items[from].parent, to, out);
        return;
    }
    const Cluster *cluster = &picture->clusters.items[to];
    change_cluster(picture, from, cluster->parent, out);
    buffer_printf(out, "  subgraph cluster_%d {\n  label=<", to);
    dot_print_text(cluster->title, 2 * BOX_COLUMNS, out);
    buffer_printf(out, ">; id=%c%d; %s\n", cluster->node ? 'n' : 'c',
                  cluster->node ? cluster->node : to, cluster_looks[cluster->kind]);
}

static void print_edge(const Edge *edge, Buffer *out)
{
    const Look *look = &edge_looks[edge->kind];
    buffer_printf(out, "  b%d -> b%d [", edge->from, edge->to);
    if (edge->shape || edge->remark) {
        buffer_puts(out, "label=< ");
        if (edge->shape)
            dot_print_text(edge->shape, BOX_COLUMNS, out);
        if (edge->remark) {
            buffer_printf(out, "%s%s", edge->shape ? "<br/> " : "", look->sign);
            dot_print_text(edge->remark, BOX_COLUMNS, out);
        }
        buffer_puts(out, *look->attributes ? ">, " : ">");
    }
    buffer_printf(out, "%s]\n", look->attributes);
}

/* The title, a legend of the kinds of box that are there, and the notes. */
static void print_caption(const Picture *picture, const char *title, Buffer *out)
{
    bool used[BOX_KIND_COUNT] = {0};
    for (int i = 1; i < picture->boxes.count; i++)
        used[picture->boxes.items[i].kind] = true;
    used[BOX_OPERATOR] &= used[BOX_FUSED]; /* else the pipeline may not have judged them */
    buffer_puts(out, "  label=<<table border=\"0\" cellspacing=\"0\">\n");
    print_row("", title, 15, CAPTION_COLUMNS, out);
    buffer_puts(out, "    <tr><td><table border=\"0\" cellspacing=\"5\" cellpadding=\"3\"><tr>\n");
    for (int kind = 0; kind < BOX_KIND_COUNT; kind++) {
        const Look *look = &box_looks[kind];
        if (used[kind] && look->meaning)
            buffer_printf(out, "    <td border=\"1\" color=\"%s\" bgcolor=\"%s\">%s%s</td>\n",
                          look->line, look->fill, look->sign, look->meaning);
    }
    buffer_puts(out, "    <td>• an argument that comes by an edge</td></tr></table></td></tr>\n");
    /* The last notes are the ones on folding, which must be seen. */
    for (int i = MAX(picture->notes.count - NOTE_LIMIT, 0); i < picture->notes.count; i++)
        print_row("", picture->notes.items[i], 11, CAPTION_COLUMNS, out);
    buffer_puts(out, "  </table>>\n");
}

void picture_print_dot(const Picture *picture, const char *title, Buffer *out)
{
    buffer_puts(
        out,
        "digraph irscope {\n"
        "  graph [fontname=Helvetica, fontsize=11, labelloc=t, labeljust=l, pad=0.15,\n"
        "         ranksep=0.25, nodesep=0.3, newrank=true, nslimit=4, nslimit1=4, mclimit=0.5]\n"
        "  node [fontname=Helvetica, fontsize=13, shape=box, style=filled, height=0.3,\n"
        "        color=\"#555555\", fillcolor=white, margin=\"0.1,0.03\"]\n"
        "  edge [fontname=Helvetica, fontsize=10, arrowsize=0.7, color=\"#555555\",\n"
        "        fontcolor=\"#444444\"]\n");
    int cluster = 0;
    for (int i = 1; i < picture->boxes.count; i++) {
        const Box *box = &picture->boxes.items[i];
        change_cluster(picture, cluster, box->cluster, out);
        cluster = box->cluster;
        print_box(box, i, out);
    }
    change_cluster(picture, cluster, 0, out);
    FOR_EACH (edge, &picture->edges)
        print_edge(edge, out);
    print_caption(picture, title, out);
    buffer_puts(out, "}\n");
}
