/* Finds a break's class, and words it. One that has none is told in PyTorch's words. */
#include "analysis/explain/frames/break_classes.h"

bool has_phrase(const char *text, const char *phrases)
{
    while (text && phrases && *phrases) {
        size_t length = strcspn(phrases, "|");
        for (const char *at = text; (at = strchr(at, *phrases)); at++) {
            if (strncmp(at, phrases, length) == 0)
                return true;
        }
        phrases += length + (phrases[length] == '|');
    }
    return false;
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* Takes off what is Dynamo's way of naming it: nonzero for aten.nonzero.default. */
static const char *keep_subject(Context *context, Slice name)
{
    static const char *const noise[] = {"`", "<unknown module>.", "UserDefinedObjectVariable(",
                                        "aten.", ".default"};
    Buffer text = {0};
    while (name.length) {
        size_t before = name.length;
        for (int i = 0; i < COUNT_OF(noise); i++)
            text_take(&name, noise[i]);
        if (text_take(&name, ") "))
            buffer_putc(&text, '.');
        if (name.length == before) {
            buffer_putc(&text, *name.start);
            name = (Slice){name.start + 1, name.length - 1};
        }
    }
    text.length -= text.length && text.data[text.length - 1] == '.';
    const char *subject = text_keep(context, (Slice){text.data, text.length});
    buffer_free(&text);
    return subject;
}

/* The function, operator or expression that the words are about; or NULL. */
static const char *find_subject(Context *context, Slice words)
{
    static const char *const brackets[][2] = {{"<function ", " at "},
                                              {"<bound method ", " of "},
                                              {"builtin `", "`"},
                                              {"builtin operator `", "`"},
                                              {"trace method ", "\n"},
                                              {"Operator `", "`"},
                                              {"qualname: ", ","},
                                              {"raised exception ", "\n"},
                                              {"` failed with ", ". Adding"},
                                              {"data-dependent expression ", " (unhinted"},
                                              {"unsupported builtin ", " "},
                                              {"operator: ", " "},
                                              {"in skipfiles: ", " "},
                                              {"skip function ", " "},
                                              {"BuiltinVariable(", ")"},
                                              {"builtin: ", " "},
                                              {"call_method ", " ["},
                                              {"C/C++ function ", " "},
                                              {"<built-in function ", ">"},
                                              {"<built-in method ", " of "},
                                              {"; target: ", "\n"},
                                              {"call_function ", " in skip_files"}};
    for (int i = 0; i < COUNT_OF(brackets); i++) {
        Slice name = text_between(words, brackets[i][0], brackets[i][1]);
        name = text_between(text_between(name, "", "\n"), "", ";");
        if (name.length)
            return keep_subject(context, name);
    }
    return NULL;
}

static Fix advise(const Log *log, const BreakClass *class, Era era)
{
    const BreakSetting *setting = &class->setting;
    int release = log_minor_release(log);
    era = release >= 0 ? (Era){release, release} : era;
    bool is_too_old = (era.newest || release >= 0) && era.newest < setting->since;
    if (!setting->python || is_too_old)
        return (Fix){class->advice};
    Buffer text = {0};
    if (class->advice)
        buffer_printf(&text, "%s, or ", class->advice);
    buffer_puts(&text, setting->effect);
    if (era.oldest < setting->since && setting->since > 1)
        buffer_printf(&text, " (from PyTorch 2.%d)", setting->since);
    return (Fix){context_take(log->context, &text), setting->python};
}

static const char *in_its_own_words(Context *context, const GraphBreak *graph_break)
{
    Slice explanation = slice_of(or_empty(graph_break->explanation));
    Slice delayed = text_between(explanation, ". Reason: ", "\n");
    explanation = text_between(delayed.length ? delayed : explanation, "", ". ");
    explanation.length -= explanation.length && slice_end(explanation)[-1] == '.';
    if (delayed.length)
        return context_printf(context, "%.*s", SLICE_ARGUMENTS(explanation));
    if (!explanation.length || slice_is(explanation, "Dynamo does not support this"))
        return context_printf(context, "%.*s", SLICE_ARGUMENTS(slice_of(graph_break->reason)));
    return context_printf(context, "%s: %.*s", graph_break->reason, SLICE_ARGUMENTS(explanation));
}

BreakStory break_story(const Log *log, const GraphBreak *graph_break)
{
    Context *context = log->context;
    const char *words = context_printf(
        context, "%s\n%s\n%s\n%s", graph_break->reason, or_empty(graph_break->explanation),
        or_empty(graph_break->context), or_empty(graph_break->origin));
    const char *particulars =
        context_printf(context, "%s\n%s\n%s", graph_break->reason, or_empty(graph_break->context),
                       or_empty(graph_break->site.code));
    const char *subject = find_subject(context, slice_of(words));
    for (const BreakClass *class = break_classes; class->key; class ++) {
        const char *gap = strstr(class->cause, "{}");
        if (!has_phrase(words, class->clues) || (gap && !subject) ||
            (class->also && !has_phrase(particulars, class->also)))
            continue;
        const char *cause = gap ? context_printf(context, "%.*s%s%s", (int)(gap - class->cause),
                                                 class->cause, subject, gap + strlen("{}"))
                                : class->cause;
        return (BreakStory){class->key, cause, advise(log, class, graph_break->era),
                            class->is_meant};
    }
    return (BreakStory){"other", in_its_own_words(context, graph_break)};
}
