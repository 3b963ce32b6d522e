#include "analysis/diff/edits.h"

#include "analysis/diff/contrast.h"
#include "analysis/diff/diff.h"
#include "analysis/fusion/group.h"
#include "analysis/graph/remark.h"
#include "analysis/logs/python_text.h"
#include "ir/text/read.h"

enum { LINES_LOOKED_UP = 64 };

typedef struct {
    Context *context;
    const char *texts[SIDES];
    const Graph *graphs[SIDES];
    GraphEdits *edits;
} Editor;

/* From `# File: net.py:12 in forward, code: return x + 1`. */
static UserLine line_of(const Editor *editor, DiffSide side, NodeId node)
{
    const char *location = node ? graph_node(editor->graphs[side], node)->location : NULL;
    if (!location || editor->edits->count > LINES_LOOKED_UP)
        return (UserLine){location};
    Buffer place = {0};
    location_print(location, &place);
    buffer_puts(&place, " in ");
    Slice comment = text_between(slice_of(editor->texts[side]), place.data, "\n");
    buffer_free(&place);
    return (UserLine){location, text_keep(editor->context, text_between(comment, "code: ", "\n"))};
}

static const char *op_of(const Editor *editor, const Change *change, DiffSide side)
{
    const char *name = node_op_name(editor->graphs[side], change->nodes[side]);
    return starts_with(name, "aten::") ? name + strlen("aten::") : name;
}

/* x for L_x_, as Dynamo calls a placeholder. */
static const char *input_name(Context *context, const char *placeholder)
{
    static const char *const fillers[] = {"modules_", "parameters_", "buffers_"};
    Slice name = slice_of(placeholder);
    if (!text_take(&name, "L_") && !text_take(&name, "G_"))
        return placeholder;
    Buffer text = {0};
    while (name.length > 1 || (name.length && *name.start != '_')) {
        size_t filler =
            *name.start == '_' ? prefix_length(name.start + 1, fillers, COUNT_OF(fillers)) : 0;
        buffer_putc(&text, (char)(filler ? '.' : *name.start));
        name = (Slice){name.start + 1 + filler, name.length - 1 - filler};
    }
    return context_take(context, &text);
}

/* `"f32[4, 8][8, 1]cpu"` in the graph's signature, without the quotes; or NULL. */
static const char *annotation_of(const Editor *editor, DiffSide side, const char *input)
{
    const char *label = context_printf(editor->context, " %s: \"", input);
    return text_keep(editor->context, text_between(slice_of(editor->texts[side]), label, "\""));
}

static const char *contrast_inputs(const Editor *editor, const char *name, const Type *old,
                                   const Type *new)
{
    Context *context = editor->context;
    if (old->kind == TYPE_TENSOR && new->kind == TYPE_TENSOR &&
        old->tensor.dtype &&new->tensor.dtype && old->tensor.dtype != new->tensor.dtype)
        return context_printf(context, "%s, not %s", dtype_python_name(new->tensor.dtype),
                              dtype_python_name(old->tensor.dtype));
    const char *before = annotation_of(editor, BEFORE, name),
               *after = annotation_of(editor, AFTER, name);
    return before && after && before != after ? context_printf(context, "%s, not %s", after, before)
                                              : contrast_types(context, old, new);
}

/* By name, since Dynamo lists inputs in the order in which the code first uses them. */
static void compare_inputs(Editor *editor)
{
    const Graph *old = editor->graphs[BEFORE], *new = editor->graphs[AFTER];
    Map types = {0};
    for (int i = 0; i < block_parameter_count(old, old->root); i++) {
        ValueId input = block_parameter(old, old->root, i);
        const char *name = value_name(old, input);
        map_insert(&types, name, strlen(name))->pointer = value_type(old, input);
    }
    int changed = 0, place = editor->edits->count;
    for (int i = 0; i < block_parameter_count(new, new->root); i++) {
        ValueId input = block_parameter(new, new->root, i);
        const char *name = value_name(new, input);
        const MapEntry *was = map_find(&types, name, strlen(name));
        if (was && types_conflict(was->pointer, value_type(new, input)) && !changed++)
            vec_push(editor->edits,
                     (GraphEdit){'~', context_printf(editor->context, "%s is now %s",
                                                     input_name(editor->context, name),
                                                     contrast_inputs(editor, name, was->pointer,
                                                                     value_type(new, input)))});
    }
    if (changed > 1) {
        GraphEdit *edit = &editor->edits->items[place];
        edit->message = context_printf(editor->context, "%s, and %d more input%s changed",
                                       edit->message, changed - 1, changed > 2 ? "s" : "");
    }
    map_free(&types);
}

static void add_edit(Editor *editor, const Change *change, char sign, const char *message)
{
    DiffSide side = change_side(change);
    if (change->count > 1)
        message = context_printf(editor->context, "%s (%d times)", message, change->count);
    vec_push(editor->edits, (GraphEdit){sign, message, line_of(editor, side, change->nodes[side])});
}

static void add_operator_edit(Editor *editor, const Change *change)
{
    DiffSide side = change_side(change);
    const char *op = op_of(editor, change, side);
    if (change->kind == CHANGE_OPERATOR)
        add_edit(editor, change, '~',
                 context_printf(editor->context, "%s gave way to %s", op_of(editor, change, BEFORE),
                                op));
    else if (node_does_work(editor->graphs[side], change->nodes[side]))
        add_edit(
            editor, change, side == AFTER ? '+' : '-',
            context_printf(editor->context, "%s %s", op, side == AFTER ? "is new" : "is gone"));
}

/* In the order in which they are told. Each kind mostly follows from those before it, so it is told
 * only if they are absent. */
typedef enum { EDIT_OPERATOR, EDIT_ARGUMENT, EDIT_WIRING, EDIT_KINDS } EditKind;

static EditKind kind_of(const Change *change)
{
    if (change->kind == CHANGE_ADDED || change->kind == CHANGE_REMOVED ||
        change->kind == CHANGE_OPERATOR)
        return EDIT_OPERATOR;
    bool names_value = strchr(change->message, '%');
    return change->kind == CHANGE_ATTRIBUTE || (change->kind == CHANGE_INPUT && !names_value)
               ? EDIT_ARGUMENT
               : EDIT_WIRING;
}

static void add_edits(Editor *editor, const Diff *diff)
{
    int first = editor->edits->count;
    compare_inputs(editor);
    for (EditKind kind = 0; kind < EDIT_KINDS && (!kind || editor->edits->count == first); kind++) {
        FOR_EACH (change, &diff->changes) {
            if (!change->count || kind_of(change) != kind)
                continue;
            if (kind == EDIT_OPERATOR)
                add_operator_edit(editor, change);
            else
                add_edit(editor, change, '~', change->message);
        }
    }
}

bool graph_find_edits(Context *context, const char *before, const char *after, GraphEdits *edits)
{
    Editor editor = {context, {before, after}, .edits = edits};
    Dump dumps[SIDES] = {0};
    bool are_read = true;
    for (int side = 0; are_read && side < SIDES; side++) {
        const char *text = editor.texts[side];
        are_read = fx_read(context, source_from_text(context, "graph", text, strlen(text)), 1,
                           &dumps[side], &(Diagnostic){0});
        editor.graphs[side] = dumps[side].graph;
    }
    if (are_read) {
        Diff diff;
        diff_graphs(&diff, editor.graphs[BEFORE], editor.graphs[AFTER], 0);
        add_edits(&editor, &diff);
        diff_free(&diff);
    }
    dump_free(&dumps[BEFORE]);
    dump_free(&dumps[AFTER]);
    return are_read;
}
