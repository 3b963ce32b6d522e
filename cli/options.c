#include "cli/options.h"

#include <errno.h>
#include <inttypes.h>

const Option option_table[] = {
#define X(field, spelling, kind, argument, tools, help) \
    {spelling, argument, help, KIND_##kind, tools, offsetof(Options, field)},
#include "cli/options.def"
#undef X
};
const int option_count = (int)COUNT_OF(option_table);

static const Option *find_option(ToolSet tool, const char *word, Diagnostic *diagnostic)
{
    Buffer name = {0};
    StringList names = {0};
    const Option *found = NULL;
    buffer_append(&name, word, strcspn(word, "="));
    FOR_EACH_OPTION (option, tool) {
        vec_push(&names, option->spelling);
        if (strcmp(option->spelling, strcmp(word, "-h") == 0 ? "--help" : buffer_text(&name)) == 0)
            found = option;
    }
    if (!found)
        diagnose_unknown(diagnostic, "option", buffer_text(&name), &names);
    buffer_free(&name);
    vec_free(&names);
    return found;
}

static bool store(const Option *option, void *field, const char *text, Diagnostic *diagnostic)
{
    if (!text)
        return diagnose(diagnostic, "%s needs %s", option->spelling, option->argument);
    if (option->kind == KIND_TEXT) {
        *(OptionTEXT *)field = text;
    } else if (option->kind == KIND_COUNT) {
        char *end = NULL;
        errno = 0;
        intmax_t number = strtoimax(text, &end, 10);
        end += *end == '%' && end > text && strcmp(option->argument, "PERCENT") == 0;
        if (end == text || *end || errno || number < 0)
            return diagnose(diagnostic, "%s needs a whole number, not '%s'", option->spelling,
                            text);
        *(OptionCOUNT *)field = (OptionCOUNT){true, number};
    } else {
        vec_push((StringList *)field, text);
    }
    return true;
}

/* `words` ends with NULL, and is left at the last word that the option takes. */
static bool take_option(Options *options, ToolSet tool, char ***words, Diagnostic *diagnostic)
{
    const Option *option = find_option(tool, **words, diagnostic);
    if (!option)
        return false;
    void *field = (char *)options + option->offset;
    const char *equals = strchr(**words, '=');
    if (option->kind == KIND_FLAG) {
        *(bool *)field = true;
        return !equals || diagnose(diagnostic, "%s takes no value", option->spelling);
    }
    /* As in other tools, a bare --color means always. */
    const char *next = (*words)[1];
    if (field == &options->color && !equals &&
        !(next && strstr("|always|never|auto|", next) && strlen(next) > 3))
        return store(option, field, "always", diagnostic);
    if (option->kind == KIND_PAIR)
        ((StringList *)field)->count = 0;
    return store(option, field, equals ? equals + 1 : *++*words, diagnostic) &&
           (option->kind != KIND_PAIR || store(option, field, *++*words, diagnostic));
}

bool options_parse(Options *options, ToolSet tool, char **words, Diagnostic *diagnostic)
{
    *options = (Options){0};
    for (; *words; words++) {
        if (options->after_dashes || (*words)[0] != '-' || (*words)[1] == '\0')
            vec_push(&options->operands, *words);
        else if (strcmp(*words, "--") == 0)
            options->after_dashes = words + 1;
        else if (!take_option(options, tool, &words, diagnostic))
            return false;
    }
    return true;
}

void options_print_help(ToolSet tool, Buffer *out)
{
    enum { HELP_COLUMN = 24 };
    FOR_EACH_OPTION (option, tool)
        buffer_printf(out, "  %s %-*s%s\n", option->spelling,
                      MAX(HELP_COLUMN - 3 - (int)strlen(option->spelling), 0), option->argument,
                      option->help);
}

void options_free(Options *options)
{
    FOR_EACH_OPTION (option, EVERY_TOOL) {
        if (option->kind == KIND_LIST || option->kind == KIND_PAIR)
            vec_free((StringList *)((char *)options + option->offset));
    }
    vec_free(&options->operands);
}
