/* Compiling: any graph under the built-in pipelines, and one graph under any pipeline. */
#include "analysis/compile/pipeline_file.h"
#include "analysis/stages/stages.h"
#include "cli/providers.h"
#include "cli/why.h"
#include "ir/text/read.h"
#include "ir/verify.h"
#include "tests/fuzz/fuzz.h"

static bool verify_each_pass(Probe *probe, const Job *job)
{
    Diagnostic *diagnostic = &probe->command.diagnostic;
    Compilation compilation;
    bool done = compilation_begin(&compilation, job, diagnostic);
    while (done && compilation.done < compilation.schedule.count) {
        const char *pass = compilation.schedule.steps[compilation.done].name;
        done = compilation_advance(&compilation, compilation.done + 1);
        if (done && !graph_verify(compilation.graph, diagnostic))
            probe_require(probe, false,
                          context_printf(probe->command.context, "%s of %s leaves a sound graph",
                                         pass, job->pipeline.name));
    }
    compilation_free(&compilation);
    return done;
}

static bool lower(Command *command, const Job *job)
{
    StageView view = {0};
    bool done = stage_view(job, "loops", providers_all(), &view, &command->diagnostic);
    stage_view_free(&view);
    return done;
}

/* The calls and the settings are in the graph's own `# irscope:` lines. */
static bool read_input(Command *command, const Source *source, Input *input)
{
    *input = (Input){.path = source->name};
    return graph_read(command->context, source, 1, &input->dump, &command->diagnostic);
}

static bool compile(Probe *probe, const Source *source, const char *pipeline)
{
    Command *command = &probe->command;
    Input input, explained = {0};
    command->options.pipeline = pipeline;
    bool done = read_input(command, source, &input) &&
                why_graph(command, &recompile_topic, &input) != STATUS_ERROR &&
                verify_each_pass(probe, &input.job) && lower(command, &input.job) &&
                read_input(command, source, &explained) &&
                why_graph(command, &fusion_topic, &explained) != STATUS_ERROR;
    input_free(&input);
    input_free(&explained);
    return done;
}

bool fuzz_pipelines(Probe *probe)
{
    bool done = true;
    for (int i = 0; i < pipeline_count; i++)
        done &= compile(probe, probe->source, pipeline_table[i].name);
    return done;
}

bool fuzz_pipeline_file(Probe *probe)
{
    static const char graph[] = "graph(%x : Tensor, %y : Tensor, %flag : bool):\n"
                                "  %one : int = prim::Constant[value=1]()\n"
                                "  %a : Tensor = aten::mm(%x, %y)\n"
                                "  %b : Tensor = aten::add(%a, %y, %one)\n"
                                "  %c : Tensor = aten::relu_(%b)\n"
                                "  %d : Tensor = prim::If(%flag)\n"
                                "    block0():\n"
                                "      %e : Tensor = aten::tanh(%c)\n"
                                "      %f : Tensor = aten::mul(%e, %x)\n"
                                "      -> (%f)\n"
                                "    block1():\n"
                                "      -> (%c)\n"
                                "  return (%d)\n"
                                "# irscope: call Float(4, 4), Float(4, 4), True\n"
                                "# irscope: call Float(8, 8), Float(8, 8), True\n";
    return compile(probe, source_from_text(probe->command.context, "graph", graph, strlen(graph)),
                   probe_path(probe));
}
