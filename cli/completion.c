#include "cli/completion.h"

#include "analysis/stages/inductor_stages.h"
#include "cli/providers.h"

/* What may stand at some place on the command line. */
typedef struct {
    const char *words; /* split by spaces */
    bool files;
} Choices;

static const char *join(Context *context, StringList *words)
{
    Buffer text = {0};
    FOR_EACH (word, words)
        buffer_printf(&text, "%s%s", text.length ? " " : "", *word);
    vec_free(words);
    return context_take(context, &text);
}

static const char *listed_words(Context *context, void (*list)(StringList *words))
{
    StringList words = {0};
    if (list)
        list(&words);
    return join(context, &words);
}

static void list_stages(StringList *words)
{
    for (GraphStage stage = STAGE_PARSED; stage < GRAPH_STAGE_COUNT; stage++)
        vec_push(words, stage_name(stage));
    StageProviders providers = providers_all();
    for (int i = 0; i < providers.count; i++)
        vec_push(words, providers.items[i].name);
    for (int i = 0; i < inductor_stage_count; i++) {
        if (inductor_stage_table[i].content == SHOWS_ROUND ||
            inductor_stage_table[i].content == SHOWS_KERNELS)
            vec_push(words, inductor_stage_table[i].name);
    }
}

/* KEY=VALUE for each value of a setting that has few, and KEY= for the others. */
static const char *assignments(Context *context)
{
    StringList words = {0};
    for (const Setting *row = setting_table; row < setting_table + setting_count; row++) {
        Buffer text = {0};
        if (row->kind == SETTING_BOOL || row->kind == SETTING_INDUCTOR_FLAG ||
            row->kind == SETTING_CHOICE)
            setting_print_values(row, &text);
        const char *values = context_take(context, &text);
        do {
            int length = (int)strcspn(values, "|");
            vec_push(&words, context_printf(context, "%s=%.*s", row->key, length, values));
            values += length;
        } while (*values++);
    }
    return join(context, &words);
}

static Choices argument_choices(Context *context, const Option *option)
{
    static const struct {
        const char *spelling, *words;
    } fixed[] = {
        {"--backend", "llvm cuda interp"}, {"--color", "always never auto"},
        {"--device", "cpu cuda"},          {"--format", "text markdown html"},
        {"--generate", "man bash zsh"},
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        if (strcmp(fixed[i].spelling, option->spelling) == 0)
            return (Choices){fixed[i].words};
    }
    if (strcmp(option->spelling, "--pipeline") == 0)
        return (Choices){listed_words(context, pipeline_names), .files = true};
    if (strcmp(option->spelling, "--set") == 0)
        return (Choices){assignments(context)};
    const char *argument = option->argument;
    if (strcmp(argument, "STAGE") == 0)
        return (Choices){listed_words(context, list_stages)};
    return (Choices){"", .files = strstr(argument, "FILE") || strstr("DIR LOG PATH", argument)};
}

static int argument_count(const Option *option)
{
    return option->kind == KIND_FLAG ? 0 : option->kind == KIND_PAIR ? 2 : 1;
}

/* Bash splits words at = and :, so the line is split again here, and the replies are trimmed. */
static const char bash_walk[] =
    "    local line=${COMP_LINE:0:COMP_POINT} word option= owed=0 operands=0 words= files= typed\n"
    "    read -ra typed <<<\"$line\"\n"
    "    [[ $line == *' ' ]] && typed+=('')\n"
    "    local current=${typed[-1]} quote=\n"
    "    for word in \"${typed[@]:1:${#typed[@]}-2}\"; do\n"
    "        if [[ $quote ]]; then\n"
    "            [[ $word == *\"$quote\" ]] && quote=\n"
    "            continue\n"
    "        fi\n"
    "        [[ $word == [\\'\\\"]* && $word != ?*[\\'\\\"] ]] && quote=${word:0:1}\n"
    "        if ((owed)); then owed=$((owed - 1)); continue; fi\n"
    "        option=$word\n"
    "        case $word in\n";

static const char bash_choice[] =
    "        --) compopt -o default 2>/dev/null; return 0 ;;\n"
    "        -?*) ;;\n"
    "        *) operands=$((operands + 1)) ;;\n"
    "        esac\n"
    "    done\n"
    "    if ((!owed)) && [[ $current == --*=* ]]; then\n"
    "        option=${current%%=*} current=${current#*=} owed=1\n"
    "    fi\n"
    "    ((owed)) || option=operand\n"
    "    [[ $option == operand && $current == -* ]] && option=option\n"
    "    case $option in\n";

static const char bash_reply[] =
    "    esac\n"
    "    COMPREPLY=($(compgen -W \"$words\" -- \"$current\"))\n"
    "    [[ ${#COMPREPLY[@]} == 1 && $COMPREPLY == *= ]] && compopt -o nospace 2>/dev/null\n"
    "    COMPREPLY=(\"${COMPREPLY[@]#\"${current%\"$2\"}\"}\")\n"
    "    if [[ $files && ${#COMPREPLY[@]} == 0 ]]; then\n"
    "        compopt -o default 2>/dev/null\n"
    "    elif [[ $files ]]; then\n"
    "        compopt -o filenames 2>/dev/null\n"
    "        mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- \"$2\")\n"
    "    fi\n"
    "    return 0\n"
    "}\n";

static void put_bash_case(Buffer *out, const char *pattern, Choices choices)
{
    if (*choices.words || choices.files)
        buffer_printf(out, "    %s) words='%s' files=%s ;;\n", pattern, choices.words,
                      choices.files ? "1" : "");
}

void completion_print_bash(Context *context, const Tool *tool, Buffer *out)
{
    StringList spellings = {0};
    Buffer cases = {0};
    buffer_printf(out, "_%s() {\n%s", tool->name, bash_walk);
    FOR_EACH_OPTION (option, tool->id) {
        vec_push(&spellings, option->spelling);
        if (option->kind == KIND_FLAG)
            continue;
        buffer_printf(out, "        %s) owed=%d ;;\n", option->spelling, argument_count(option));
        put_bash_case(&cases, option->spelling, argument_choices(context, option));
    }
    buffer_printf(out, "%s%s", bash_choice, context_take(context, &cases));
    put_bash_case(out, "option", (Choices){join(context, &spellings)});
    const Keywords *keywords = &tool->keywords;
    buffer_printf(out, "    operand) files=1; ((operands < %d)) && words='%s' files=%s ;;\n",
                  keywords->operands, listed_words(context, keywords->list),
                  keywords->or_files ? "1" : "");
    buffer_printf(out, "%scomplete -F _%s %s\n", bash_reply, tool->name, tool->name);
}

/* For a specification of _arguments, within single quotes. */
static void put_zsh_text(Buffer *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '\'')
            buffer_puts(out, "'\\''");
        else
            buffer_printf(out, "%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
    }
}

static void put_zsh_argument(Buffer *out, const char *name, Choices choices)
{
    buffer_printf(out, ":%s:", name);
    if (*choices.words && choices.files)
        buffer_printf(out, "{compadd %s; _files}", choices.words);
    else if (strchr(choices.words, '='))
        buffer_printf(out, "{local all=(%s); compadd ${all\\:#*=}; compadd -S \"\" ${all\\:#*=?*}}",
                      choices.words);
    else if (*choices.words)
        buffer_printf(out, "(%s)", choices.words);
    else
        buffer_puts(out, choices.files ? "_files" : " ");
}

void completion_print_zsh(Context *context, const Tool *tool, Buffer *out)
{
    buffer_printf(out, "#compdef %s\n\n_arguments -S \\\n", tool->name);
    FOR_EACH_OPTION (option, tool->id) {
        bool takes_equals = option->kind != KIND_FLAG && option->spelling[1] == '-';
        buffer_printf(out, "    '%s%s%s[", option->kind == KIND_LIST ? "*" : "", option->spelling,
                      takes_equals ? "=" : "");
        put_zsh_text(out, option->help);
        buffer_putc(out, ']');
        for (int i = 0; i < argument_count(option); i++)
            put_zsh_argument(out, option->argument, argument_choices(context, option));
        buffer_puts(out, "' \\\n");
    }
    Choices keywords = {listed_words(context, tool->keywords.list), tool->keywords.or_files};
    for (int i = 0; i < tool->keywords.operands; i++) {
        buffer_puts(out, "    '");
        put_zsh_argument(out, "operand", keywords);
        buffer_puts(out, "' \\\n");
    }
    buffer_puts(out, "    '*:file:_files'\n");
}
