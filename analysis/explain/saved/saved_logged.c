#include "analysis/compile/program_device.h"
#include "analysis/explain/saved/saved.h"
#include "analysis/logs/artifacts.h"
#include "analysis/logs/frame_names.h"
#include "analysis/logs/hints.h"
#include "ir/text/read.h"

/* The graphs of one kind that a compilation logged, by TrainingPart. */
typedef struct {
    Dump parts[TRAINING_JOINT + 1];
} Halves;

static void halves_free(Halves *halves)
{
    for (int i = 0; i < COUNT_OF(halves->parts); i++)
        dump_free(&halves->parts[i]);
}

static Halves read_halves(const Log *log, const LoggedCompilation *compilation, ArtifactKind kind,
                          StringList *notes)
{
    Context *context = log->context;
    Halves halves = {0};
    FOR_EACH (place, &compilation->artifacts) {
        const Artifact *artifact = &log->artifacts->all.items[*place];
        if (artifact->kind != kind)
            continue;
        const char *text = artifact->is_cut ? NULL : artifact->text;
        Dump dump = {0};
        if (!text || !fx_read(context, source_from_text(context, log->name, text, strlen(text)), 1,
                              &dump, &(Diagnostic){0})) {
            context_note(context, notes, "graph %d of the log is left out, as it %s",
                         artifact->graph,
                         text ? "could not be read" : "is too large to keep: give --graph N");
            dump_free(&dump);
            continue;
        }
        Dump *home = &halves.parts[training_find(dump.graph).part];
        dump_free(home);
        *home = dump;
    }
    return halves;
}

static int worth_of(const Halves *halves)
{
    bool has_forward = halves->parts[TRAINING_FORWARD].graph;
    bool has_backward = halves->parts[TRAINING_BACKWARD].graph;
    return has_forward && has_backward ? 4
           : has_backward              ? 3
           : has_forward               ? 2
                                       : halves->parts[TRAINING_JOINT].graph != NULL;
}

/* AOTAutograd's own pair is best, since Inductor's passes rename a few values. */
static Halves best_halves(const Log *log, const LoggedCompilation *compilation, StringList *notes)
{
    static const ArtifactKind kinds[] = {ARTIFACT_AOT, ARTIFACT_POST_GRAD, ARTIFACT_OTHER_GRAPH,
                                         ARTIFACT_JOINT};
    Halves best = {0};
    for (int i = 0; i < COUNT_OF(kinds) && worth_of(&best) < 4; i++) {
        Halves other = read_halves(log, compilation, kinds[i], notes);
        bool is_better = worth_of(&other) > worth_of(&best);
        halves_free(is_better ? &best : &other);
        best = is_better ? other : best;
    }
    return best;
}

/* Symbols take the values of the call that compiled, where Inductor's code shows them. */
static bool take_hints(Program *program, const Log *log, const char *id)
{
    for (int i = 0; log->inductor && i < log->inductor->graphs.count; i++) {
        const InductorGraph *graph = &log->inductor->graphs.items[i];
        if (id && graph->id && strcmp(graph->id, id) == 0 && program_apply_hints(program, graph))
            return true;
    }
    return false;
}

static const char *name_compilation(const Log *log, const char *id)
{
    const Plan *plan = log_frame_of(log, id);
    const char *function = plan && plan->user_function ? plan->user_function : "Compilation";
    return id ? context_printf(log->context, "%s [%s]", function, id) : NULL;
}

static bool add_step(const Log *log, const char *id, Halves *halves, Report *report,
                     StringList *notes)
{
    Dump *dump = &halves->parts[TRAINING_FORWARD];
    while (!dump->graph)
        dump++;
    const Graph *backward =
        dump == &halves->parts[TRAINING_FORWARD] ? halves->parts[TRAINING_BACKWARD].graph : NULL;
    Program program = {dump->graph, .front_end = FRONT_END_FX, dump->signature};
    dump->graph = NULL;
    Saved saved = {0};
    Diagnostic diagnostic;
    program_place(&program, NULL);
    bool done = program_bind(&program, &diagnostic);
    if (done && !take_hints(&program, log, id) && program.calls_assumed)
        vec_push(&saved.doubts, "only Inductor's code shows the values of sizes that are symbols. "
                                "The log lacks it, so those are made up");
    done = done && saved_find(&saved, &program, backward, &diagnostic);
    if (done)
        saved_findings(&saved, name_compilation(log, id), report);
    else
        context_note(log->context, notes, "a training graph is left out: %s", diagnostic.message);
    FOR_EACH (note, &saved.doubts)
        context_note(log->context, notes, "%s", *note);
    saved_free(&saved);
    program_free(&program);
    return done;
}

int saved_findings_of_log(const Log *log, Report *report, StringList *notes)
{
    int count = 0;
    for (int i = 0; log->artifacts && i < log->artifacts->compilations.count; i++) {
        const LoggedCompilation *compilation = &log->artifacts->compilations.items[i];
        Halves halves = best_halves(log, compilation, notes);
        count += worth_of(&halves) && add_step(log, compilation->id, &halves, report, notes);
        halves_free(&halves);
    }
    return count;
}
