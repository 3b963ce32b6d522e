/* When a match's wording is an edit. The graph shows one path through the user's function, so the
 * text must show that nothing else hangs on what is changed. */
#include "analysis/explain/idioms/wording.h"
#include "ir/text/fx.h"

enum { REACH = 30 }; /* lines above the root's */

/* Calls that leave no node of their own name, and change no result by going. */
static const char traceless[] = "softmax float to type_as contiguous";

typedef struct {
    const Wording *wording;
    Context *context;
    const QuotedLine *root;
    const QuotedLine *spent[REACH]; /* by how far above it they are: those that only fed it */
    int height;                     /* of the highest */
} Editor;

static bool is_kept(const Editor *editor, const Phrase *phrase)
{
    const Match *match = editor->wording->match;
    for (int i = 0; i < match->operand_count; i++) {
        if (slice_holds(editor->wording->texts[i], phrase->text))
            return true;
    }
    return false;
}

static bool is_matched(const Editor *editor, const Phrase *phrase)
{
    FOR_EACH (node, &editor->wording->match->nodes) {
        if (quoter_phrase(editor->wording->quoter, *node) == phrase)
            return true;
    }
    return false;
}

/* A call that made no node may yet do something in another run, as a dropout does in training. */
static bool loses_no_call(const Editor *editor, const Outline *outline, Slice lost)
{
    FOR_EACH (phrase, &outline->phrases) {
        if (phrase->kind == PHRASE_CALL && slice_holds(lost, phrase->text) &&
            !is_kept(editor, phrase) && !is_matched(editor, phrase) &&
            !fx_is_among(context_intern(editor->context, phrase->name.start, phrase->name.length),
                         traceless))
            return false;
    }
    return true;
}

static bool find_spent_lines(Editor *editor)
{
    Quoter *quoter = editor->wording->quoter;
    FOR_EACH (node, &editor->wording->match->nodes) {
        const QuotedLine *line = quoter_line(quoter, *node);
        int height = editor->root->place.line - line->place.line;
        if (line->place.file != editor->root->place.file || height < 0 || height >= REACH)
            return false;
        editor->height = MAX(editor->height, height);
        if (height && quoter_variable(quoter, *node).length)
            editor->spent[height] = line;
    }
    FOR_EACH (node, &editor->wording->match->nodes) {
        const QuotedLine *line = quoter_line(quoter, *node);
        if (line != editor->root &&
            (editor->spent[editor->root->place.line - line->place.line] != line ||
             !line->outline.is_plain ||
             !loses_no_call(editor, &line->outline, line->outline.value)))
            return false;
    }
    return true;
}

/* How far above the root an operand was written; or -1 if it is on no line of the match's. */
static int height_of(const Editor *editor, Slice text)
{
    for (int height = 0; height <= editor->height; height++) {
        const QuotedLine *line = height ? editor->spent[height] : editor->root;
        if (line && slice_holds(slice_of(line->outline.code), text))
            return height;
    }
    return -1;
}

/* Whether an operand from at least that high uses a variable of the target's; or one from below. */
static bool feeds_operand(const Editor *editor, Slice target, int height, bool is_above)
{
    for (Slice name; python_take_variable(&target, &name);) {
        for (int i = 0; i < editor->wording->match->operand_count; i++) {
            Slice text = editor->wording->texts[i];
            if (text.length && (height_of(editor, text) >= height) == is_above &&
                python_mentions(text, name))
                return true;
        }
    }
    return false;
}

static bool mentions_spent(const Editor *editor, const char *code, int height)
{
    for (height++; height <= editor->height; height++) {
        if (editor->spent[height] &&
            python_mentions(slice_of(code), editor->spent[height]->outline.target))
            return true;
    }
    return false;
}

/* The lines in between must run straight through, and leave the match's variables alone. */
static bool is_straight(const Editor *editor)
{
    const SourceEdit *place = &editor->root->place;
    size_t own = 0, indent = 0;
    source_code_at(editor->context, place->file, place->line, &own);
    for (int height = 1; height <= editor->height; height++) {
        const char *code =
            source_code_at(editor->context, place->file, place->line - height, &indent);
        Outline outline = outline_read(code);
        vec_free(&outline.phrases);
        if (*code &&
            (indent != own || !outline.is_plain || !outline.target.length ||
             (editor->spent[height] ? feeds_operand(editor, outline.target, height, false)
                                    : feeds_operand(editor, outline.target, height, true) ||
                                          mentions_spent(editor, code, height))))
            return false;
    }
    const char *above = "";
    for (int line = place->line - editor->height - 1; line > 0 && !*above; line--)
        above = source_code_at(editor->context, place->file, line, &indent);
    return !*above || !strchr("([{,\\", above[strlen(above) - 1]);
}

/* Whether the code that stays names a variable of a spent line, if only to drop it. */
static bool wants_spent_lines(const Editor *editor, const Phrase *replaced)
{
    const Outline *root = &editor->root->outline;
    for (int height = 1; height <= editor->height; height++) {
        Slice name = editor->spent[height] ? editor->spent[height]->outline.target : (Slice){0};
        if (name.length &&
            (python_mentions(slice_between(root->value.start, replaced->text.start), name) ||
             python_mentions(slice_of(slice_end(replaced->text)), name) ||
             (!python_mentions(root->target, name) &&
              function_mentions(editor->context, &editor->root->place, editor->root->place.line,
                                name))))
            return true;
    }
    return false;
}

void wording_edit(const Wording *wording, Patch *edits)
{
    const Match *match = wording->match;
    Editor editor = {wording, wording->quoter->graph->context,
                     quoter_line(wording->quoter, match->spoken)};
    const Phrase *replaced = quoter_phrase(wording->quoter, match->spoken);
    const Outline *outline = &editor.root->outline;
    SourceEdit edit = editor.root->place;
    if (!wording->is_complete || match->needs_judgement || !edit.file || !outline->is_plain ||
        outline->value.start == outline->code ||
        (python_mentions(slice_of(wording->python), slice_of("torch")) &&
         !module_spelling(editor.context, &edit, "torch")) ||
        (!match->keyword &&
         (!find_spent_lines(&editor) || !loses_no_call(&editor, outline, replaced->text))) ||
        !is_straight(&editor))
        return;
    bool keeps_lines = wants_spent_lines(&editor, replaced);
    for (int i = 0; i < match->operand_count; i++) {
        if (wording->texts[i].length && height_of(&editor, wording->texts[i]) < 0)
            return;
    }
    for (int height = 1; keeps_lines && height <= editor.height; height++) {
        if (editor.spent[height] &&
            feeds_operand(&editor, editor.spent[height]->outline.target, height, true))
            return;
    }
    for (int height = 1; !keeps_lines && height <= editor.height; height++) {
        if (editor.spent[height])
            vec_push(edits, editor.spent[height]->place);
    }
    edit.after = wording->python;
    vec_push(edits, edit);
}
