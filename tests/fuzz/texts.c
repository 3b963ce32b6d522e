/* The readers of graphs and calls. What they accept must print, and read back as the same text. */
#include "ir/text/calls.h"
#include "ir/text/json.h"
#include "ir/text/read.h"
#include "tests/fuzz/fuzz.h"

static void check_graph(Probe *probe, const Graph *graph)
{
    Command *command = &probe->command;
    Buffer first = {0}, second = {0};
    Dump again;
    json_finish(json_from_graph(graph), &command->answer.text);
    torchscript_print(graph, &first, NULL);
    probe_require(probe,
                  torchscript_read(command->context, probe_source(probe, &first), 1, &again,
                                   &command->diagnostic),
                  "a printed graph can be read");
    torchscript_print(again.graph, &second, NULL);
    probe_require_same(&first, &second, "a graph reads back as it was printed");
    dump_free(&again);
    buffer_free(&first);
    buffer_free(&second);
}

static bool read_graphs(Probe *probe,
                        bool (*read)(Context *, const Source *, int, Dump *, Diagnostic *))
{
    enum { MOST_GRAPHS = 3 };
    Command *command = &probe->command;
    for (int number = 1, count = 1; number <= MIN(count, MOST_GRAPHS); number++) {
        Dump dump;
        if (!read(command->context, probe->source, number, &dump, &command->diagnostic))
            return false;
        count = dump.graph_count;
        check_graph(probe, dump.graph);
        dump_free(&dump);
    }
    return true;
}

bool fuzz_torchscript(Probe *probe)
{
    return read_graphs(probe, torchscript_read);
}

bool fuzz_fx(Probe *probe)
{
    return read_graphs(probe, fx_read);
}

/* Reads calls, and prints them. */
static bool reprint_calls(Probe *probe, const Source *source, Buffer *out)
{
    Command *command = &probe->command;
    CallList calls = {0};
    bool done = calls_read(command->context, source, DEVICE_CPU, &calls, &command->diagnostic);
    FOR_EACH (call, &calls) {
        call_print(call, out);
        buffer_putc(out, '\n');
    }
    vec_free(&calls);
    return done;
}

bool fuzz_calls(Probe *probe)
{
    Buffer first = {0}, second = {0};
    bool done = reprint_calls(probe, probe->source, &first);
    probe_require(probe, !done || reprint_calls(probe, probe_source(probe, &first), &second),
                  "printed calls can be read");
    if (done)
        probe_require_same(&first, &second, "calls read back as they were printed");
    buffer_free(&first);
    buffer_free(&second);
    return done;
}
