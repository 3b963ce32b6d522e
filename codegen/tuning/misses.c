/* Other settings give other kernels, so a kernel is followed from one compilation to another by
 * the nodes of the input whose work it does. */
#include "codegen/tuning/misses.h"

#include "analysis/diff/knobs.h"
#include "codegen/tuning/likeness.h"

enum { TRIAL_LIMIT = 16 };

/* The job, compiled again under other settings. */
typedef struct {
    Pipeline pipeline;
    Workloads workloads;
    bool has_hits;
} Trial;

typedef struct {
    const Workloads *workloads;
    const Session *model;
    Trial trials[TRIAL_LIMIT];
    int trial_count;
    VEC(Pipeline) tuned; /* the job's, with each set of settings that was tuned; the latest first */
} Inquiry;

static bool have_same_settings(const Pipeline *a, const Pipeline *b)
{
    bool same = true;
    for (int i = 0; same && i < setting_count; i++)
        same = setting_equal(&setting_table[i], &a->settings, &b->settings);
    return same;
}

static void find_tuned_pipelines(Inquiry *inquiry)
{
    const TuningLog *log = inquiry->workloads->log;
    const Pipeline *own = &inquiry->model->job.pipeline;
    for (int i = log->records.count - 1; i >= 0 && inquiry->tuned.count < TRIAL_LIMIT; i--) {
        Pipeline pipeline = *own;
        pipeline.settings = log->records.items[i].settings;
        bool is_new =
            log->records.items[i].machine == log->machine && !have_same_settings(&pipeline, own);
        FOR_EACH (known, &inquiry->tuned)
            is_new = is_new && !have_same_settings(&pipeline, known);
        if (is_new)
            vec_push(&inquiry->tuned, pipeline);
    }
}

/* NULL once there have been too many. One that fails to compile has no hits. */
static const Trial *try_pipeline(Inquiry *inquiry, const Pipeline *pipeline)
{
    Trial *trial = inquiry->trials;
    for (; trial < inquiry->trials + inquiry->trial_count; trial++) {
        if (have_same_settings(&trial->pipeline, pipeline))
            return trial;
    }
    if (inquiry->trial_count == TRIAL_LIMIT)
        return NULL;
    inquiry->trial_count++;
    *trial = (Trial){*pipeline, {inquiry->workloads->context, inquiry->workloads->log}};
    StringList notes = {0};
    Diagnostic diagnostic = {0};
    Session session = *inquiry->model;
    session.job.pipeline = *pipeline;
    session.notes = &notes;
    session.diagnostic = &diagnostic;
    trial->has_hits = workloads_survey(&trial->workloads, &session) &&
                      workloads_count_misses(&trial->workloads) < trial->workloads.count;
    vec_free(&notes);
    return trial;
}

static bool share_work(const Workload *a, const Workload *b)
{
    FOR_EACH (origin, &a->origins) {
        FOR_EACH (other, &b->origins) {
            if (*origin == *other)
                return true;
        }
    }
    return false;
}

/* The earlier one may be NULL. */
static const Record *nearer(const Workload *workload, const Record *earlier, const Record *later)
{
    return earlier && likeness_measure(workload->text, earlier->text) >
                          likeness_measure(workload->text, later->text)
               ? earlier
               : later;
}

/* Whether every kernel that then does any of its work has a record. */
static bool cures(Inquiry *inquiry, const Pipeline *pipeline, Miss *miss)
{
    const Trial *trial = try_pipeline(inquiry, pipeline);
    if (!trial || !trial->has_hits)
        return false;
    const Record *nearest = NULL;
    FOR_EACH (successor, &trial->workloads) {
        if (!share_work(successor, miss->workload))
            continue;
        if (!successor->is_tuned)
            return false;
        nearest = nearer(miss->workload, nearest,
                         tuning_log_record(trial->workloads.log, successor->key));
    }
    miss->nearest = nearest;
    return true;
}

/* With every setting as it was tuned, each is then turned back that can be. */
static bool blame_settings(Inquiry *inquiry, const Pipeline *tuned, Miss *miss)
{
    if (!cures(inquiry, tuned, miss))
        return false;
    const Pipeline *own = &inquiry->model->job.pipeline;
    KnobList knobs = {0};
    knobs_find(inquiry->workloads->context, tuned, own, &knobs);
    KnobSet harmless = 0;
    for (int i = 0; i < knobs.count; i++) {
        KnobSet turned = harmless | (KnobSet)1 << i;
        Pipeline pipeline = knobs_turn(&knobs, turned, tuned, own);
        if (!have_same_settings(&pipeline, own) && cures(inquiry, &pipeline, miss))
            harmless = turned;
        else if (knobs.items[i].setting)
            vec_push(&miss->settings, knobs.items[i].change);
    }
    vec_free(&knobs);
    return true;
}

static const Record *find_nearest(const TuningLog *log, const Workload *workload)
{
    const double least_likeness = 0.7;
    const Record *nearest = NULL;
    FOR_EACH (record, &log->records)
        nearest = nearer(workload, nearest, record);
    return nearest && likeness_measure(workload->text, nearest->text) >= least_likeness ? nearest
                                                                                        : NULL;
}

static const char *blame_machine(const TuningLog *log, const Record *record)
{
    return context_printf(log->context, "It was tuned on %s, and this is %s.", record->machine,
                          log->machine);
}

/* Whether the log knows this very kernel. */
static bool explain_by_key(const TuningLog *log, Miss *miss)
{
    const char *key = miss->workload->key;
    if ((miss->nearest = tuning_log_record(log, key)))
        miss->reason = context_printf(
            log->context, "Its record has tactics that it cannot take: %s.", miss->nearest->scheme);
    else if (tuning_log_history(log, key))
        miss->reason = "Its tuning was stopped before the end.";
    else if ((miss->nearest = tuning_log_foreign_record(log, key)))
        miss->reason = blame_machine(log, miss->nearest);
    return miss->reason;
}

static const char *explain_by_text(const Inquiry *inquiry, const Miss *miss)
{
    const TuningLog *log = inquiry->workloads->log;
    if (!log->records.count)
        return "The log has no records.";
    if (miss->nearest && miss->nearest->machine != log->machine)
        return blame_machine(log, miss->nearest);
    if (miss->nearest &&
        likeness_differs_only_in_numbers(miss->workload->text, miss->nearest->text))
        return "A kernel like it was tuned, but for other sizes, strides or constants.";
    return inquiry->tuned.count
               ? "It was not tuned, and compiling with the log's settings does not help."
               : "It was not tuned, and no setting differs from the log's.";
}

static Miss explain(Inquiry *inquiry, const Workload *workload)
{
    const TuningLog *log = inquiry->workloads->log;
    Miss miss = {workload};
    if (explain_by_key(log, &miss))
        return miss;
    bool is_blamed = false;
    FOR_EACH (tuned, &inquiry->tuned)
        is_blamed = is_blamed || blame_settings(inquiry, tuned, &miss);
    if (!is_blamed) {
        miss.nearest = find_nearest(log, workload);
        miss.reason = explain_by_text(inquiry, &miss);
    }
    return miss;
}

MissList misses_explain(const Workloads *workloads, const Session *model)
{
    Inquiry inquiry = {workloads, model};
    MissList misses = {0};
    find_tuned_pipelines(&inquiry);
    FOR_EACH (workload, workloads) {
        if (!workload->is_tuned)
            vec_push(&misses, explain(&inquiry, workload));
    }
    for (int i = 0; i < inquiry.trial_count; i++)
        workloads_free(&inquiry.trials[i].workloads);
    vec_free(&inquiry.tuned);
    return misses;
}

void misses_free(MissList *misses)
{
    FOR_EACH (miss, misses)
        vec_free(&miss->settings);
    vec_free(misses);
}
