/* The header of an exported library, which is also its manual. */
#include <ctype.h>

#include "codegen/export/export.h"
#include "ir/text/size_text.h"

static const unsigned char types[] = {
#include "codegen/standalone/types.h.inc"
};

/* A $ stands for the library's name. */
static const char on_cpu[] =
    "/* Checks the CPU, and makes a model with that many threads: for 0, OMP_NUM_THREADS or else\n"
    " * one a core. A model takes one call at a time, from any thread. Several share the weights. */\n"
    "IrscopeStatus $_open($_model **model, int threads);\n"
    "/* Fills in the outputs. Their data is the model's, and lasts until its next run, of which it\n"
    " * may be an input. */\n";
static const char on_gpu[] =
    "/* Makes a model in the primary context of that GPU, numbered as cudaSetDevice has it. A model\n"
    " * takes one call at a time, from any thread, and has its own copy of the weights. */\n"
    "IrscopeStatus $_open($_model **model, int device);\n"
    "/* The cudaStream_t or CUstream of the runs that follow. At first it is NULL, the default one. */\n"
    "void $_stream($_model *model, void *stream);\n"
    "/* Puts the work on that stream, and fills in the outputs. All data is on the GPU, but that of an\n"
    " * input that is a number. The outputs' data is the model's, and lasts until the work of its next\n"
    " * run, of which it may be an input. */\n";
static const char functions[] =
    "IrscopeStatus $_run($_model *model, const IrscopeArray *inputs, int input_count,\n"
    "    IrscopeArray *outputs, int output_count);\n"
    "/* Of the next run's random numbers, if it draws any. It is 0 at first, and each run moves it on. */\n"
    "void $_seed($_model *model, uint64_t seed);\n"
    "/* Why the calling thread's last failure happened. */\n"
    "const char *$_error(void);\n"
    "void $_close($_model *model); /* or NULL */\n";

static void print_port(const Port *port, const Size *sizes, Buffer *out)
{
    buffer_printf(out, "%s: %s[", port->name, array_dtype_name(port->dtype));
    for (int d = 0; d < port->rank; d++) {
        buffer_puts(out, d ? ", " : "");
        size_print(sizes[d], out);
    }
    buffer_puts(out, port->is_written ? "], which is written to" : "]");
    if (port->kind == PORT_TENSOR)
        return;
    buffer_puts(out, " = ");
    Datum number = {port->dtype == IRSCOPE_F64 ? DATUM_FLOAT : DATUM_BOOL,
                    .integer = size_of(port->ranges[0].example)};
    if (port->kind == PORT_INT)
        size_print(*sizes, out);
    else
        datum_print(number, out);
}

void export_describe(const Export *export, int most, StringList *lines)
{
    Context *context = export->session->job.input->context;
    const Interface *interface = &export->domain.interface;
    int input = 0, size = 0;
    FOR_EACH (port, &interface->ports) {
        if (port->kind != PORT_STATE && input++ < most) {
            Buffer line = {0};
            buffer_printf(&line, "input %d, ", input - 1);
            print_port(port, port_size_count(port) ? export->domain.sizes.items + size : NULL,
                       &line);
            vec_push(lines, context_take(context, &line));
        }
        size += port_size_count(port);
    }
    if (input > most)
        vec_push(lines, context_printf(context, "and %d more inputs", input - most));
    for (int i = 0; i < MIN(export->outputs.count, most); i++)
        vec_push(lines, context_printf(context, "output %d: %s", i, export->outputs.items[i]));
    if (export->outputs.count > most)
        vec_push(lines,
                 context_printf(context, "and %d more outputs", export->outputs.count - most));
    if (interface->ports.count > input)
        vec_push(lines, context_printf(context,
                                       "Each model keeps what its runs write to %d of the weights.",
                                       interface->ports.count - input));
    vec_push(lines, context_printf(context, "It serves %s.", interface->served));
    if (export->architecture)
        vec_push(lines,
                 context_printf(context, "It needs a GPU of %s or later, and NVIDIA's %s.",
                                export->architecture,
                                export->has_routines ? "driver, cuBLASLt and cuDNN" : "driver"));
    if (export->cpu_level)
        vec_push(lines, context_printf(context, "It needs an x86-64-v%d CPU.", export->cpu_level));
}

/* Names come from the graph, and must not end the comment or start another. */
static void print_commented(const char *line, Buffer *out)
{
    buffer_puts(out, " * ");
    for (const char *at = line; *at; at++) {
        bool is_safe = isprint((unsigned char)*at) && *at != '\\' &&
                       !(*at == '/' && (at[1] == '*' || (at > line && at[-1] == '*'))) &&
                       !(*at == '?' && at[1] == '?');
        buffer_putc(out, is_safe ? *at : '_');
    }
    buffer_putc(out, '\n');
}

static void print_named(const char *text, const char *name, Buffer *out)
{
    for (const char *at = text; *at; at++)
        buffer_append(out, *at == '$' ? name : at, *at == '$' ? strlen(name) : 1);
}

void export_print_header(const Export *export, Buffer *out)
{
    const char *name = export->name;
    StringList lines = {0};
    export_describe(export, INT32_MAX, &lines);
    buffer_printf(out, HEADER_MARK " for a library that %s.\n *\n",
                  export->architecture ? "runs on a GPU" : "needs only glibc");
    FOR_EACH (line, &lines)
        print_commented(*line, out);
    vec_free(&lines);
    buffer_printf(out, " */\n#ifndef IRSCOPE_HEADER_%s\n#define IRSCOPE_HEADER_%s\n\n%s\n", name,
                  name, (const char *)types);
    buffer_printf(out, "enum { %s_INPUTS = %d, %s_OUTPUTS = %d };\n\n", name,
                  export->domain.interface.input_count, name, export->outputs.count);
    buffer_puts(out, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    print_named("typedef struct $_model $_model;\n\n", name, out);
    print_named(export->architecture ? on_gpu : on_cpu, name, out);
    print_named(functions, name, out);
    buffer_puts(out, "\n#ifdef __cplusplus\n}\n#endif\n#endif\n");
}
