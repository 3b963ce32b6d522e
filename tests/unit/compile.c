#include "tests/unit/compile.h"

int fixture_setup(void **state)
{
    Fixture *fixture = NEW(Fixture, 1);
    fixture->context = context_new();
    *state = fixture;
    return 0;
}

static void fixture_clear(Fixture *fixture)
{
    compilation_free(&fixture->compilation);
    program_free(&fixture->program);
    *fixture = (Fixture){fixture->context};
}

int fixture_teardown(void **state)
{
    Fixture *fixture = *state;
    fixture_clear(fixture);
    context_free(fixture->context);
    free(fixture);
    return 0;
}

static void require(Fixture *fixture, bool succeeded)
{
    if (!succeeded)
        fail_msg("%s", support_render(fixture->context, &fixture->diagnostic));
}

static Graph *compile(Fixture *fixture, const char *text, const char *call,
                      const Pipeline *pipeline, const char *stage)
{
    Compilation *compilation = &fixture->compilation;
    fixture_clear(fixture);
    fixture->program.graph = support_read(fixture->context, text);
    if (call)
        vec_push(&fixture->program.calls, support_call(fixture->context, call));
    require(fixture, program_bind(&fixture->program, &fixture->diagnostic));
    Job job = job_for_program(&fixture->program, pipeline, 0);
    require(fixture, compilation_begin(compilation, &job, &fixture->diagnostic));
    int end = schedule_find(&compilation->schedule, stage);
    assert_true(end >= 0);
    while (compilation->done < end) {
        require(fixture, compilation_advance(compilation, compilation->done + 1));
        support_verify(compilation->graph);
    }
    return fixture->graph = compilation->graph;
}

Graph *fixture_compile_under(Fixture *fixture, const char *name, const char *text, const char *call,
                             const char *setting, const char *stage)
{
    Pipeline pipeline = *pipeline_find(name, &fixture->diagnostic);
    if (pipeline.settings.fuser == FUSER_NNC) /* as in a PyTorch with LLVM */
        pipeline.settings.cpu_fusion = true;
    if (setting)
        require(fixture, settings_assign(&pipeline.settings, setting, &fixture->diagnostic));
    return compile(fixture, text, call, &pipeline, stage);
}

Graph *fixture_compile(Fixture *fixture, const char *text, const char *call, const char *setting,
                       const char *stage)
{
    return fixture_compile_under(fixture, "jit", text, call, setting, stage);
}

Graph *fixture_run(Fixture *fixture, const char *text, const char *passes)
{
    Pipeline pipeline = *pipeline_find("jit", &fixture->diagnostic);
    pipeline.settings.cpu_fusion = true;
    pipeline.passes[STAGE_CLEANUP] = passes;
    return compile(fixture, text, NULL, &pipeline, "cleanup");
}

static void outline_block(const Graph *graph, BlockId block, Buffer *out)
{
    const char *separator = "";
    FOR_EACH_NODE (node, graph, block) {
        if (node_kind(graph, node) == PRIM_CONSTANT)
            continue;
        buffer_printf(out, "%s%s", separator, operator_short_name(graph_node(graph, node)->op));
        separator = " ";
        FOR_EACH_BLOCK (inner, graph, node) {
            buffer_puts(out, "{");
            outline_block(graph, inner, out);
            buffer_puts(out, "}");
        }
        if (node_subgraph(graph, node)) {
            buffer_puts(out, "[");
            outline_block(graph, node_subgraph(graph, node), out);
            buffer_puts(out, "]");
        }
    }
}

const char *graph_outline(const Graph *graph)
{
    Buffer text = {0};
    outline_block(graph, graph->root, &text);
    return context_take(graph->context, &text);
}
