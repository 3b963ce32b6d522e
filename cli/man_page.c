#include "cli/man_page.h"

#include "analysis/compile/pipeline.h"

/* So that roff sets commands as they are typed, and takes no line for a request. */
static void put_escaped(Buffer *out, const char *text, size_t length)
{
    for (const char *at = text; at < text + length; at++) {
        if (*at == '-')
            buffer_puts(out, "\\-");
        else if (*at == '\\')
            buffer_puts(out, "\\e");
        else if (*at == '\'')
            buffer_puts(out, "\\(aq");
        else if (*at == '.' && at == text)
            buffer_puts(out, "\\&.");
        else
            buffer_putc(out, *at);
    }
}

static void put_text(Buffer *out, const char *before, const char *text, const char *after)
{
    buffer_puts(out, before);
    put_escaped(out, text, strlen(text));
    buffer_puts(out, after);
}

/* Each line is a paragraph whose overflow hangs. */
static void put_commands(Buffer *out, const char *lines)
{
    while (*(lines += strspn(lines, " \n"))) {
        size_t length = strcspn(lines, "\n");
        buffer_puts(out, ".HP 4\n");
        put_escaped(out, lines, length);
        buffer_putc(out, '\n');
        lines += length;
    }
}

/* An indented line is an item of a list, and two spaces in it part a term from its meaning. */
static void put_description(Buffer *out, const char *text)
{
    for (bool in_list = false; *text; text += strspn(text, "\n")) {
        size_t indent = strspn(text, " ");
        const char *end = text + strcspn(text, "\n"), *gap = strstr(text += indent, "  ");
        if (indent && gap && gap < end) {
            buffer_puts(out, ".TP 12\n.B ");
            put_escaped(out, text, (size_t)(gap - text));
            buffer_putc(out, '\n');
            text = gap + strspn(gap, " ");
        } else if (indent || in_list) {
            buffer_puts(out, indent ? ".IP \\(bu 2\n" : ".PP\n");
        }
        put_escaped(out, text, (size_t)(end - text));
        buffer_putc(out, '\n');
        in_list = indent > 0;
        text = end;
    }
}

static void put_entry(Buffer *out, const char *name, const char *joint, const char *argument,
                      const char *meaning)
{
    put_text(out, ".TP\n\\fB", name, "\\fR");
    if (*argument) {
        buffer_puts(out, joint);
        put_text(out, "\\fI", argument, "\\fR");
    }
    put_text(out, "\n", meaning, "\n");
}

static void put_options(Buffer *out, ToolSet tool)
{
    buffer_puts(out, ".SH OPTIONS\n");
    FOR_EACH_OPTION (option, tool) {
        put_entry(out, option->spelling, " ", option->argument, option->help);
        if (option->kind == KIND_LIST)
            buffer_puts(out, "(may be repeated)\n");
    }
}

static void put_pipelines(Buffer *out)
{
    buffer_puts(out, ".SH PIPELINES\n");
    for (const Pipeline *row = pipeline_table; row < pipeline_table + pipeline_count; row++) {
        put_entry(out, row->name, "", "", row->summary);
        if (row->alias)
            put_text(out, "(also called \\fB", row->alias, "\\fR)\n");
    }
}

static void put_settings(Buffer *out)
{
    put_text(out, ".SH SETTINGS\n\\fB", "irdump --list-pipelines --pipeline NAME",
             "\\fR prints their values.\n");
    for (const Setting *row = setting_table; row < setting_table + setting_count; row++) {
        Buffer values = {0};
        setting_print_values(row, &values);
        put_entry(out, row->key, "=", buffer_text(&values), row->summary);
        buffer_free(&values);
    }
}

static void put_references(Buffer *out, const Tool *tool)
{
    static const char *const tools[] = {"irbench", "irbuild", "irdiff", "irdump", "irrun",
                                        "irstep",  "irtune",  "irviz",  "irwhy"};
    buffer_puts(out, ".SH SEE ALSO\n");
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (strcmp(tools[i], tool->name) != 0)
            buffer_printf(out, ".BR %s (1),\n", tools[i]);
    }
    buffer_puts(out, "and the manual and samples in\n.I share/irscope\n"
                     "under the folder that irscope is installed in.\n");
}

void man_page_print(const Tool *tool, Buffer *out)
{
    buffer_printf(out, ".TH %s 1 \"\" \"irscope " IRSCOPE_VERSION "\" \"irscope manual\"\n",
                  tool->name);
    buffer_printf(out, ".nh\n.ad l\n.SH NAME\n%s", tool->name);
    put_text(out, " \\- ", tool->summary, "\n.SH SYNOPSIS\n");
    Buffer usage = {0};
    buffer_printf(&usage, "%s %s", tool->name, tool->usage);
    put_commands(out, buffer_text(&usage));
    buffer_free(&usage);
    buffer_puts(out, ".SH DESCRIPTION\n");
    put_description(out, tool->description);
    put_options(out, tool->id);
    buffer_puts(out, ".SH EXAMPLES\n");
    put_commands(out, tool->examples);
    put_pipelines(out);
    put_settings(out);
    buffer_puts(out, ".SH EXIT STATUS\n");
    put_entry(out, "0", "", "", "all went well");
    put_entry(out, "1", "", "", "a difference was found, or a check failed");
    put_entry(out, "2", "", "", "bad usage or input");
    put_references(out, tool);
}
