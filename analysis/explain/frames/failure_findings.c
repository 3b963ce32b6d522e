/* Compilations that failed. Those with one cause, as a missing compiler is, are one finding. */
#include "analysis/explain/frames/break_classes.h"
#include "analysis/explain/frames/frame_findings.h"
#include "ir/text/json.h"

static const Topic failures_topic = {"failures", "failures", "class"};

typedef struct {
    const char *key;
    const char *clues;   /* phrases that are parted by |, in the error's type or message */
    const char *meaning; /* a sentence, or NULL */
    const char *advice;  /* or NULL */
} FailureClass;

#define NARROW                                                                                          \
    "compile with backend=\"aot_eager\". If that works, the fault is the backend's: move the operator " \
    "into a function under @torch.compiler.disable"

/* The first that fits is taken. */
static const FailureClass classes[] = {
    {"recompile-limit", "Limit|_limit reached|limit exceeded"},
    {"recompile-error", "RecompileError"},
    {"interrupted", "KeyboardInterrupt"},
    {"out-of-memory", "OutOfMemoryError|out of memory|MemoryError"},
    {"no-triton", "TritonMissing|working triton|No module named 'triton'",
     "Inductor writes its GPU kernels in Triton.",
     "install the release of Triton that this PyTorch was built for"},
    {"old-gpu", "GPUTooOldForTriton|too old to be supported", NULL,
     "run uncompiled on this GPU, or use a backend that needs no Triton"},
    {"no-compiler", "Compiler: cl is not found", "Inductor builds C++ code while the program runs.",
     "install Visual Studio's C++ build tools, and start Python from their x64 command prompt"},
    {"no-compiler", "InvalidCxxCompiler|Failed to find C compiler",
     "Inductor and Triton build code while the program runs.",
     "install a C and C++ compiler, or name yours in the variables CC and CXX"},
    {"no-headers", "Python.h", NULL, "install Python's headers, such as the package python3-dev"},
    {"triton-setup", "cuda_utils.|hip_utils.|__triton_launcher|libcuda.so|cannot find -lcuda",
     "Triton could not build the C module through which it calls the GPU's driver. The C compiler's "
     "own words, if any, are further up in the program's output.",
     "check that Python's headers are installed (python3-dev), and that the linker finds the "
     "driver's library"},
    {"kernel-resources", "out of resource|No valid triton configs",
     "A kernel needs more shared memory or threads than this GPU has.",
     "for flex_attention or a Triton kernel of your own, choose smaller blocks or fewer stages; "
     "otherwise compile without max-autotune"},
    {"kernel-build", "CalledProcessError|ptxas",
     "A tool that builds the kernels failed. Its own words, if any, are in the program's output."},
    {"kernel-build", "CppCompileError|CUDACompileError|CompilationError",
     "The code that Inductor wrote did not build. --all has the compiler's own words."},
    {"unsupported-setup", "InvalidBackend", NULL,
     "name one of torch.compiler.list_backends(), or import the package that registers yours"},
    {"unsupported-setup", "supported on Python|+ not yet supported for", NULL,
     "use a newer PyTorch, or an older Python"},
    {"unsupported-setup", "is not supported on|not yet supported for"},
    {"nothing-compiled", "found no compiled frames"},
    {"data-guard", "data-dependent expression",
     "A number or a size comes from a tensor's data, and compiling needs its value.",
     "if a condition always holds, state it first with torch._check(condition); else choose with "
     "torch.where"},
    {"constraint", "ConstraintViolation|Constraints violated|as dynamic but",
     "A size was marked dynamic, and the code holds for only some of its values.",
     "remove what fixes the size, or mark it with torch._dynamo.maybe_mark_dynamic"},
    {"no-fake", "no fake impl", NULL,
     "register a function that gives its result's shape, with torch.library.register_fake"},
    {"operator", "TorchRuntimeError",
     "An operator refused its arguments when Dynamo ran it on tensors without data.",
     "run the call without torch.compile: if it fails there too, the fault is in the code"},
    {"lowering", "LoweringException|MissingOperator",
     "Inductor could not turn an operator into code.", NARROW},
    {"backend", "BackendCompilerFailed|InductorError", NULL, NARROW},
    {"internal", "InternalTorchDynamoError",
     "Dynamo itself went wrong while it traced the code, which is a fault of PyTorch's.",
     "move the line into a function under @torch.compiler.disable"},
};

static FailureClass class_of(Context *context, const LoggedFailure *failure)
{
    if (failure->fate == FATE_UNFINISHED)
        return (FailureClass){"unfinished"};
    const char *words = context_printf(context, "%s %s", failure->type ? failure->type : "",
                                       failure->message ? failure->message : "");
    for (int i = failure->is_limit ? 0 : 1; i < COUNT_OF(classes); i++) {
        if (has_phrase(words, classes[i].clues))
            return classes[i];
    }
    return (FailureClass){"other"};
}

static bool stops(const LoggedFailure *failure)
{
    return failure->fate != FATE_SUPPRESSED && failure->fate != FATE_CAUGHT;
}

static const char *fate_sentence(FailureFate fate, int functions)
{
    switch (fate) {
    case FATE_STOPPED:
        return "The program stopped.";
    case FATE_RAISED:
        return "The program stopped, unless it caught the error.";
    case FATE_CAUGHT:
        return "The call raised this error, and the program went on.";
    case FATE_SUPPRESSED:
        return functions == 1 ? "The error was suppressed, so the function runs uncompiled."
                              : "The error was suppressed, so these functions run uncompiled.";
    case FATE_UNSURE:
        return "Under fullgraph=True the program stopped, and otherwise the function runs "
               "uncompiled: this trace does not say which.";
    default:
        return "The program was killed (as for lack of memory), crashed, hung or is still "
               "compiling, or else the log is cut short.";
    }
}

static void tell_error(Context *context, const LoggedFailure *failure, const char *names,
                       Finding *finding)
{
    finding->verdict = failure->type ? failure->type : "an error";
    finding->message = failure->message ? failure->message : "the log has no message for it";
    if (failure->fate == FATE_UNFINISHED) {
        finding->subject = NULL;
        finding->message =
            context_printf(context, "the log ends in the middle of compiling %s", names);
    } else if (failure->is_limit) {
        finding->subject = context_printf(context, "%s hit the recompile limit", names);
        finding->message = has_phrase(failure->message, "fail_on_")
                               ? "fail_on_recompile_limit_hit makes the limit an error"
                               : "fullgraph=True makes the limit an error";
    } else if (has_phrase(failure->type, "RecompileError")) {
        finding->subject = context_printf(context, "%s had to recompile", names);
        finding->message = "torch._dynamo.config.error_on_recompile makes that an error";
    } else if (has_phrase(failure->type, "KeyboardInterrupt")) {
        finding->message = "it was interrupted, as by Ctrl-C";
    } else if (failure->backend) {
        finding->verdict = context_printf(context, "backend %s raised", failure->backend);
    }
}

static void tell_break(const Log *log, const LoggedFailure *failure, Finding *finding)
{
    Context *context = log->context;
    const GraphBreak *graph_break = &log->breaks.items[failure->cause - 1];
    BreakStory story = break_story(log, graph_break);
    const char *inside = failure->stack.own.function;
    bool is_nested = inside && failure->stack.own.location != failure->stack.outermost.location;
    finding->key = story.key;
    finding->cost.breaks = 1;
    finding->verdict =
        is_nested ? context_printf(context, "graph break in %s", inside) : "graph break";
    finding->message = story.cause;
    if (graph_break->number)
        finding->extent = context_printf(context, "GB%s", graph_break->number);
    if (failure->fate != FATE_UNSURE && failure->fate != FATE_SUPPRESSED)
        vec_last(&finding->details) = context_printf(
            context, "%s %s", vec_last(&finding->details),
            has_phrase(failure->type, "Uncaptured") ? "torch.cond and its like allow no break."
                                                    : "fullgraph=True and export allow no break.");
    if (story.fix.message)
        vec_push(&finding->fixes, story.fix);
    else if (graph_break->hint)
        vec_push(&finding->details,
                 context_printf(context, "PyTorch's hint: %s", graph_break->hint));
}

static void add_record(const LoggedFailure *failure, Finding *finding)
{
    static const char *const fates[] = {"stopped",    "raised", "caught",
                                        "suppressed", "unsure", "unfinished"};
    cJSON *record = finding_add_record(finding);
    json_add_text(record, "function", failure->function);
    json_add_text(record, "location", failure_line(failure).location);
    json_add_text(record, "error", failure->type);
    json_add_text(record, "reason", failure->message);
    json_add_text(record, "fate", fates[failure->fate]);
}

static bool has_same_cause(const LoggedFailure *a, const LoggedFailure *b)
{
    return a->type == b->type && a->message == b->message && a->fate == b->fate &&
           a->cause == b->cause && a->stack.innermost.location == b->stack.innermost.location;
}

static bool is_told(const Log *log, const LoggedFailure *failure)
{
    const LoggedFailure *earlier = log->failures.items;
    while (!has_same_cause(earlier, failure))
        earlier++;
    return earlier != failure;
}

static void add_finding(const Log *log, const LoggedFailure *failure, Section *section,
                        Report *report)
{
    Context *context = log->context;
    FailureClass class = class_of(context, failure);
    Finding *finding = report_add(
        report, (Finding){section, .key = class.key, .raw = failure->raw, failure_line(failure)});
    StringList subjects = {0};
    int count = 0;
    FOR_EACH (other, &log->failures) {
        if (has_same_cause(other, failure)) {
            vec_push(&subjects, failure_subject(context, other));
            add_record(other, finding);
        }
    }
    const char *names = words_names(context, &subjects, &count);
    finding->count = subjects.count;
    finding->cost = stops(failure) ? (Cost){.failures = 1} : (Cost){.uncompiled = count};
    const char *library = words_library_place(context, finding->line.location, failure->stack.site);
    if (library)
        vec_push(&finding->details, library);
    vec_push(&finding->details, fate_sentence(failure->fate, count));
    finding->subject = context_printf(context, "compiling %s failed", names);
    finding->compilation = failure->id;
    if (failure->cause) {
        tell_break(log, failure, finding);
    } else {
        tell_error(context, failure, names, finding);
        if (failure->is_limit && !log->limits.count)
            vec_push(
                &finding->details,
                "This text does not say what kept changing: irwhy -- python your_script.py does.");
        if (class.meaning)
            vec_push(&finding->details, class.meaning);
        if (class.advice)
            vec_push(&finding->fixes, (Fix){class.advice});
    }
    vec_free(&subjects);
}

bool failures_add(const Log *log, Section model, Report *report)
{
    Context *context = log->context;
    if (model.json)
        cJSON_AddArrayToObject(model.json, failures_topic.list);
    if (!log->failures.count)
        return false;
    model.topic = report->question && !model.json ? report->question : &failures_topic;
    model.cost.failures = log->failures.count; /* so that they lead any answer */
    Section *section = report_add_section(report, model);
    int count = 0;
    FOR_EACH (failure, &log->failures) {
        if (!is_told(log, failure))
            add_finding(log, failure, section, report);

        count += failure->fate != FATE_UNFINISHED;
    }
    screen_paragraph(
        &section->opening, 0, STYLE_BAD, "%s%s%s",
        count ? context_printf(context, "%s failed", words_count(context, count, "compilation"))
              : "",
        count && count < log->failures.count ? ", and " : "",
        count < log->failures.count ? "1 compilation did not finish" : "");
    return true;
}
