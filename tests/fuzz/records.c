/* The readers of tensors, tuning logs and benchmark results. */
#include "analysis/compile/checkpoint.h"
#include "cli/bench/answer.h"
#include "cli/bench/peers.h"
#include "codegen/tuning/log.h"
#include "ir/pt2/internal.h"
#include "ir/text/read.h"
#include "tests/fuzz/fuzz.h"

bool fuzz_safetensors(Probe *probe)
{
    Command *command = &probe->command;
    Map tensors = {0};
    TensorFiles files = {0};
    bool done = checkpoint_read(command->context, probe_path(probe), &tensors, &files,
                                &command->diagnostic) &&
                tensor_files_load(&files, &tensors, &command->diagnostic);
    MAP_FOR_EACH (entry, &tensors) {
        const Tensor *tensor = entry->pointer;
        probe_require(probe, tensor_span(tensor) <= tensor->storage->size,
                      "a tensor lies within its storage");
    }
    map_free(&tensors);
    tensor_files_free(&files);
    return done;
}

/* A mutation of a whole archive would only ever fail its checksum. */
bool fuzz_export_json(Probe *probe)
{
    Command *command = &probe->command;
    cJSON *json = cJSON_Parse(probe->source->text);
    Buffer text = {0};
    Dump dump = {0};
    bool done =
        pt2_print_program(command->context, json, &text)
            ? fx_read(command->context, probe_source(probe, &text), 1, &dump, &command->diagnostic)
            : diagnose(&command->diagnostic, "%s", buffer_text(&text));
    buffer_truncate(&text, 0);
    if (done)
        pt2_print_example(command->context, json, &text);
    dump_free(&dump);
    buffer_free(&text);
    cJSON_Delete(json);
    return done;
}

bool fuzz_tuning_log(Probe *probe)
{
    Command *command = &probe->command;
    TuningLog log = tuning_log_new(command->context);
    bool done = tuning_log_read(&log, probe_path(probe), &command->notes, &command->diagnostic);
    FOR_EACH (record, &log.records) {
        probe_require(probe,
                      tuning_log_record(&log, record->key) ||
                          tuning_log_foreign_record(&log, record->key),
                      "a record is found by its key");
    }
    tuning_log_free(&log);
    return done;
}

static bool compare(Command *command, const ResultList sides[2])
{
    Tally tally = {0};
    Sheet sheet = {command->context};
    bool done = tally_make(&tally, command->context, sides, -1, &command->diagnostic);
    if (done) {
        json_finish(answer_comparison_json(&tally), &command->answer.text);
        answer_comparison(&tally, true, &sheet);
        for (SheetFormat format = 0; format < FORMAT_COUNT; format++)
            sheet_print(&sheet, format, &command->answer);
    }
    sheet_free(&sheet);
    tally_free(&tally);
    return done;
}

/* Its even rows are compared with its odd ones. */
bool fuzz_results(Probe *probe)
{
    Command *command = &probe->command;
    ResultList results = {0}, sides[2] = {0};
    bool done = results_read(command->context, probe->source, &results, &command->diagnostic);
    for (int i = 0; i < results.count; i++)
        vec_push(&sides[i % 2], results.items[i]);
    done = done && (results.count < 2 || compare(command, sides));
    vec_free(&sides[SIDE_BASE]);
    vec_free(&sides[SIDE_NEW]);
    vec_free(&results);
    return done;
}

bool fuzz_peers(Probe *probe)
{
    Command *command = &probe->command;
    PeerTimings timings = {0};
    bool done = peers_read(command->context, probe->source, &timings, &command->diagnostic);
    FOR_EACH (timing, &timings) {
        probe_require(probe, peers_find(&timings, timing->workload, timing->peer),
                      "a timing is found by its names");
    }
    done = done && peers_check_name(&timings, "eager", &command->diagnostic);
    vec_free(&timings);
    return done;
}
