/* The readers of tensors, tuning logs and benchmark results. */
#include "cli/bench/answer.h"
#include "cli/bench/peers.h"
#include "codegen/tuning/log.h"
#include "ir/text/safetensors.h"
#include "tests/fuzz/fuzz.h"

/* No sanitizer watches the end of a mapping. */
static bool lies_within(const Tensor *tensor, Mapping file)
{
    int64_t size = dtype_size(tensor->dtype), count = tensor_numel(tensor).value;
    const char *start = (const char *)tensor->storage->bytes + tensor->offset.value * size;
    bool is_mapped = start >= file.bytes && start <= file.bytes + file.size;
    int64_t room = is_mapped ? file.bytes + file.size - start : (int64_t)file.size;
    return count >= 0 && count <= room / size;
}

bool fuzz_safetensors(Probe *probe)
{
    Command *command = &probe->command;
    Map tensors = {0};
    MappingList files = {0};
    bool done = safetensors_read(command->context, probe_path(probe), &tensors, &files,
                                 &command->diagnostic);
    for (uint32_t i = 0; i < tensors.capacity; i++) {
        const MapEntry *entry = &tensors.entries[i];
        probe_require(probe, !entry->key || lies_within(entry->pointer, vec_last(&files)),
                      "a tensor lies within its file");
    }
    map_free(&tensors);
    mappings_free(&files);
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
