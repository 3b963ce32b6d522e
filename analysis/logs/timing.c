#include "analysis/logs/timing.h"

#include "ir/file.h"
#include "ir/text/json.h"

enum { UNROLLED_KEPT = 256 };

typedef struct {
    Log *log;
    VEC(LogTiming) processes; /* by writer */
    int kept;
} Timer;

static void *begin(Log *log)
{
    if (!(log->wanted & LOG_TIMING))
        return NULL;
    Timer *timer = NEW(Timer, 1);
    timer->log = log;
    return timer;
}

static LogTiming *timing_of(Timer *timer, const TraceRecord *record)
{
    vec_extend(&timer->processes, record->writer + 1);
    return &timer->processes.items[record->writer];
}

/* Zero if it is missing. */
static double seconds_in(const TraceRecord *record, const char *key)
{
    double value = cJSON_GetNumberValue(json_member(record->body, key));
    value /= path_ends_with(key, "_us") ? 1e6 : 1;
    return value > 0 && value < 1e9 ? value : 0;
}

static void spend(LogTiming *timing, const TraceRecord *record, CompilePhase phase, double seconds)
{
    timing->phases[phase] += seconds;
    timing->seconds += seconds;
    timing->again += record->id && !path_ends_with(record->id, "/0") ? seconds : 0;
}

/* Each of PyTorch's timers includes the next. */
static void spend_in_backend(LogTiming *timing, const TraceRecord *record, double backend)
{
    double inductor = MIN(seconds_in(record, "inductor_compile_time_s"), backend);
    double tuning = MIN(seconds_in(record, "compile_time_autotune_time_us"), inductor);
    double kernels = MIN(seconds_in(record, "code_gen_time_s"), inductor);
    /* Autotuning starts in lowering or in the scheduler, and the record does not say which. */
    double tuning_in_kernels = MIN(tuning, kernels);
    spend(timing, record, inductor > 0 ? PHASE_AUTOGRAD : PHASE_BACKEND, backend - inductor);
    spend(timing, record, PHASE_LOWERING, inductor - kernels - (tuning - tuning_in_kernels));
    spend(timing, record, PHASE_KERNELS, kernels - tuning_in_kernels);
    spend(timing, record, PHASE_AUTOTUNING, tuning);
}

static void read_forward(void *state, const TraceRecord *record)
{
    LogTiming *timing = timing_of(state, record);
    double whole = seconds_in(record, "entire_frame_compile_time_s");
    double backend = MIN(seconds_in(record, "backend_compile_time_s"), whole);
    /* One that the recompile limit refuses is timed too, but has no name. */
    if (whole == 0 || !json_string(record->body, "co_name"))
        return;
    timing->compilations++;
    timing->recompilations += record->id && !path_ends_with(record->id, "/0");
    bool is_divided = json_member(record->body, "backend_compile_time_s");
    spend(timing, record, is_divided ? PHASE_TRACING : PHASE_UNKNOWN, whole - backend);
    spend_in_backend(timing, record, backend);
}

/* A backward graph is compiled at its first use, outside its frame's time. */
static void read_backward(void *state, const TraceRecord *record)
{
    spend_in_backend(timing_of(state, record), record,
                     MAX(seconds_in(record, "backward_cumulative_compile_time_us"),
                         seconds_in(record, "inductor_compile_time_s")));
}

/* What is left for the first runs of the compiled code. */
static void read_first_runs(void *state, const TraceRecord *record)
{
    LogTiming *timing = timing_of(state, record);
    spend(timing, record, PHASE_AUTOTUNING, seconds_in(record, "runtime_triton_autotune_time_us"));
    spend(timing, record, PHASE_CUDA_GRAPHS, seconds_in(record, "runtime_cudagraphify_time_us"));
}

static void read_graph(void *state, const TraceRecord *record)
{
    Timer *timer = state;
    UnrolledGraph graph = {record->id, .is_cut = record->is_cut};
    if (record->id && timer->kept < UNROLLED_KEPT && path_ends_with(record->id, "/0") &&
        graph_find_unrolling(record->context, record->payload, &graph)) {
        vec_push(&timing_of(timer, record)->unrolled, graph);
        timer->kept++;
    }
}

static void end(void *state)
{
    Timer *timer = state;
    Log *log = timer->log;
    LogTiming *all = timer->processes.items;
    int slowest = -1, lowest = -1, count = 0;
    for (int i = 0; i < timer->processes.count; i++) {
        if (!all[i].compilations)
            continue;
        count++;
        slowest = slowest < 0 || all[i].seconds > all[slowest].seconds ? i : slowest;
        lowest = lowest < 0 || writers_is_lower(&log->writers, i, lowest) ? i : lowest;
    }
    if (count) {
        log->timing = NEW(LogTiming, 1);
        *log->timing = all[slowest];
        log->timing->process =
            count > 1 ? writers_name_one(&log->writers, log->context, slowest) : NULL;
        log->timing->process_count = count;
        log->timing->unrolled = all[lowest].unrolled;
    }
    for (int i = 0; i < timer->processes.count; i++) {
        if (i != lowest)
            vec_free(&all[i].unrolled);
    }
    vec_free(&timer->processes);
    free(timer);
}

void log_timing_free(LogTiming *timing)
{
    if (timing)
        vec_free(&timing->unrolled);
    free(timing);
}

static const TraceHandler records[] = {{"compilation_metrics", read_forward},
                                       {"bwd_compilation_metrics", read_backward},
                                       {"compilation_metrics_runtime", read_first_runs},
                                       {"bwd_compilation_metrics_runtime", read_first_runs},
                                       {"dynamo_output_graph", read_graph},
                                       {0}};

const LogReader timing_reader = {NULL, begin, NULL, end, records};
