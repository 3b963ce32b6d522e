#include "analysis/explain/recompile/log_recompiles.h"

#include "analysis/explain/recompile/log_teller.h"
#include "ir/text/json.h"

enum { REPLAYED_FUNCTIONS = 4 };

/* One function's part of the report. */
typedef struct {
    Teller model;
    Report *report;
    Section blank;
    Section *faults, *expected; /* each is added when it is first needed */
    bool has_gaps;              /* or may have, so that nothing is sure to be over */
} Account;

static int compiles_at_limit(const LogFunction *function)
{
    return MAX(function->compiles, function->limit->limit);
}

/* Where the limit is an error, a failure tells of that. */
static const char *past_limit(const LogFunction *function)
{
    return function->limit->is_error ? "" : ": new variants now run uncompiled";
}

static void print_headline(const Account *account, Screen *screen)
{
    const LogFunction *function = account->model.function;
    Context *context = account->report->context;
    Buffer text = {0};
    const char *place = words_place(context, function->location, "");
    buffer_printf(&text, *place ? "%s%s (%s)" : "%s%s",
                  words_place(context, function->caller, " calls "), account->model.function->name,
                  place);
    buffer_puts(&text, function->caller ? ", which" : "");
    int compiles = function->limit ? compiles_at_limit(function) : function->cost.compiles;
    buffer_printf(&text,
                  function->limit ? " compiled %d times"
                  : compiles == 1 ? " recompiled once"
                                  : " recompiled %d times",
                  compiles);
    double seconds = function->cost.seconds;
    if (seconds > 0)
        buffer_printf(&text, ", losing %s", words_seconds(context, seconds));
    if (function->limit)
        buffer_printf(&text, "%s and hit the limit%s", seconds > 0 ? "," : "",
                      past_limit(function));
    screen_paragraph(screen, 0, function->limit ? STYLE_BAD : STYLE_BOLD, "%s", text.data);
    buffer_free(&text);
    if (is_in_library(function->location) && frame_is_wrapper(function->name, function->location))
        screen_paragraph(
            screen, 0, STYLE_PLAIN,
            "That is a library's wrapper, and this log does not show what it wraps. A trace does: irwhy -- python your_script.py");
    if (function->optional)
        screen_paragraph(
            screen, 0, STYLE_PLAIN,
            "It serves calls where %s is None and calls where it is not, and each kind has its own graphs.",
            python_source_tidy(context, function->optional->input));
}

static Section *section_of_faults(Account *account)
{
    if (!account->faults) {
        Section section = account->blank;
        section.function = account->model.function->name;
        section.cost = account->model.function->cost;
        account->faults = report_add_section(account->report, section);
        print_headline(account, &account->faults->opening);
    }
    return account->faults;
}

/* In the overview, what is expected has no headline, and names its function itself. */
static Section *section_of_expected(Account *account)
{
    if (account->report->question)
        return section_of_faults(account);
    if (!account->expected)
        account->expected = report_add_section(account->report, account->blank);
    return account->expected;
}

/* Nothing is played down in a function that has hit the limit, or that one more would bring to it.
 */
static bool is_expected(const Teller *teller)
{
    return teller->course >= COURSE_BOUNDED && !teller->function->limit &&
           !frame_is_full(teller->cause->latest, teller->releases);
}

static void add_resumed(const Teller *teller, Finding *finding)
{
    const LogCause *cause = teller->cause;
    if (cause->resumed && cause->resumed < cause->changes.count)
        vec_push(
            &finding->details,
            context_printf(
                teller->context,
                "Graph breaks multiply it: %d of its %d are in the frames that resume %s. See irwhy breaks.",
                cause->resumed, cause->changes.count, teller->function->name));
}

static void word_as_expected(const Account *account, const Teller *teller, Finding *finding)
{
    const Report *report = account->report;
    Context *context = report->context;
    const LogFunction *function = teller->function;
    bool is_sure = teller->course == COURSE_OVER && !account->has_gaps;
    const char *verdict = is_sure ? "Expected, and over"
                          : teller->course == COURSE_BOUNDED
                              ? "Expected"
                              : "Expected, and over as far as the log shows";
    bool names_own_line = (teller->first->location && !is_in_library(teller->first->location)) ||
                          source_is_on_stack(teller->first->input);
    const char *location = names_own_line || function->caller ? finding->line.location : NULL;
    const char *place = words_place(context, location ? location : function->location, "");
    const char *subject =
        report->question && !location ? "it"
        : *place ? context_printf(context, "%s (%s)", account->model.function->name, place)
                 : account->model.function->name;
    int count = finding->cost.compiles;
    finding->message =
        context_printf(context, "%s: %s compiled %s %s", verdict, subject,
                       count == 1 ? "once more" : context_printf(context, "%d more times", count),
                       teller->purpose);
    finding->extent =
        finding->cost.seconds > 0 ? words_seconds(context, finding->cost.seconds) : NULL;
    finding->tier = 1;
    finding->line = (UserLine){0};
    finding->details.count = 0;
    if (report->question)
        add_resumed(teller, finding);
    if (teller->course == COURSE_BOUNDED && teller->cause->repeats >= MANY_REPEATS &&
        story_forecast(teller))
        vec_push(&finding->details, story_forecast(teller));
    if (!report->question && !report->all)
        finding->fixes.count = 0;
}

static void add_limit(const Account *account, Finding *finding)
{
    const LogFunction *function = account->model.function;
    if (!account->report->question)
        vec_push(&finding->details,
                 context_printf(account->report->context,
                                "It compiled %d times and hit the limit%s.",
                                compiles_at_limit(function), past_limit(function)));
    finding->cost.uncompiled = !function->limit->is_error;
}

/* The overview has no headline to say these. */
static void add_extent(const Account *account, Finding *finding)
{
    const LogFunction *function = account->model.function;
    Context *context = account->report->context;
    Cost cost = finding->cost;
    bool is_overview = !account->report->question;
    if (cost.compiles && (is_overview || cost.compiles < function->cost.compiles)) {
        const char *count = is_overview ? words_count(context, cost.compiles, "recompile")
                                        : context_printf(context, "%d of them", cost.compiles);
        finding->extent = cost.seconds > 0 ? context_printf(context, "%s, %s", count,
                                                            words_seconds(context, cost.seconds))
                                           : count;
    }
    if (is_overview && !finding->line.location)
        finding->line.location = function->location;
}

static void word_as_fault(const Account *account, const Teller *teller, Finding *finding)
{
    const LogFunction *function = teller->function;
    const LogCause *cause = teller->cause;
    Context *context = teller->context;
    Cost cost = cause->cost;
    add_extent(account, finding);
    add_resumed(teller, finding);
    const char *forecast = teller->course >= COURSE_GROWS ? story_forecast(teller) : NULL;
    if (forecast && ((teller->course == COURSE_GROWS && cause->repeats > 1) ||
                     frame_is_full(cause->latest, teller->releases)))
        vec_push(&finding->details, forecast);
    if (!cost.uncompiled)
        return;
    add_limit(account, finding);
    if (!function->cost.compiles && teller->course != COURSE_GROWS)
        vec_push(&finding->details,
                 "The warning names one failed guard, so other causes may have used up the limit.");
    bool has_end = cause->story != RECOMPILE_FREED && cause->story != RECOMPILE_OTHER;
    if (has_end && (teller->course != COURSE_GROWS || !finding->fixes.count))
        advice_raise_limit(context, teller->releases, function->limit, &finding->fixes);
}

static void add_record(const Account *account, const Teller *teller, Finding *finding)
{
    static const char *const outlooks[] = {[COURSE_GROWS] = "growth",
                                           [COURSE_BOUNDED] = "one-off",
                                           [COURSE_SEEMS_OVER] = "warm-up",
                                           [COURSE_OVER] = "warm-up"};
    cJSON *record = finding_add_record(finding);
    json_add_text(record, "input", teller->first->input);
    json_add_text(record, "name", teller->first->input ? teller->name : NULL);
    json_add_text(record, "kind", guard_kind_key(teller->first->kind));
    json_add_text(record, "function", account->model.function->name);
    json_add_text(record, "location", teller->finding->line.location);
    json_add_text(record, "outlook", outlooks[teller->course]);
    cJSON_AddBoolToObject(record, "expected", is_expected(teller));
    cJSON_AddNumberToObject(record, "compiles", teller->cause->cost.compiles);
    if (teller->cause->cost.uncompiled)
        cJSON_AddNumberToObject(record, "limit", teller->function->limit->limit);
    cJSON *advice = cJSON_AddArrayToObject(record, "advice");
    FOR_EACH (fix, &teller->finding->fixes) {
        if (fix->advice)
            cJSON_AddItemToArray(advice, cJSON_CreateString(fix->advice));
    }
}

static void add_cause(Account *account, const Teller *teller)
{
    Finding *finding = teller->finding;
    add_record(account, teller, finding);
    (is_expected(teller) ? word_as_expected : word_as_fault)(account, teller, finding);
    finding->section = (finding->tier ? section_of_expected : section_of_faults)(account);
    report_add(account->report, *finding);
}

/* A size's first change is not over if something else about that tensor goes on growing. */
static void doubt_warm_up(Teller *teller, const Teller *all, int count)
{
    for (const Teller *other = all; teller->is_warm_up && other < all + count; other++) {
        if (other->course == COURSE_GROWS && other->first->input == teller->first->input &&
            other != teller) {
            teller->course = COURSE_UNKNOWN;
            teller->finding->fixes.count = 0;
        }
    }
}

static bool only_warms_up(const Teller *teller)
{
    return teller->is_warm_up && is_expected(teller) && teller->plan->dynamic != YES;
}

/* Each size that becomes a symbol is expected, but many in turn are worth the one edit. */
static bool add_long_warm_up(Account *account, const Teller *tellers, int count)
{
    Context *context = account->report->context;
    int repeats = 0;
    for (int i = 0; i < count; i++)
        repeats += only_warms_up(&tellers[i]) ? tellers[i].cause->repeats : 0;
    if (repeats < MANY_REPEATS)
        return false;
    Finding whole = {section_of_faults(account), .key = guard_kind_key(GUARD_SIZE)};
    Buffer text = {0};
    for (const Teller *teller = tellers; teller < tellers + count; teller++) {
        if (!only_warms_up(teller))
            continue;
        if (!text.length) {
            whole.line = teller->finding->line;
            whole.raw = teller->first->raw;
            whole.compilation = teller->plan->id;
        }
        buffer_printf(&text, "%s %s", text.length ? ";" : "its sizes become symbols one at a time:",
                      teller->purpose);
        whole.cost.compiles += teller->cause->cost.compiles;
        whole.cost.seconds += teller->cause->cost.seconds;
        add_record(account, teller, &whole);
        finding_free(teller->finding);
    }
    whole.message = context_take(context, &text);
    whole.count = whole.cost.compiles;
    add_extent(account, &whole);
    vec_push(&whole.details, "It is a warm-up, which ends once each size has changed.");
    advice_add(context, account->model.releases, ADVICE_DYNAMIC, any_size_python, &whole.fixes);
    report_add(account->report, whole);
    return true;
}

static void add_causes(Account *account)
{
    const LogFunction *function = account->model.function;
    int count = function->causes.count;
    Teller *tellers = NEW(Teller, count + 1);
    Finding *findings = NEW(Finding, count + 1);
    for (int i = 0; i < count; i++) {
        const LogCause *cause = &function->causes.items[i];
        findings[i] = (Finding){.cost = cause->cost, cause->changes.count};
        tellers[i] = account->model;
        tellers[i].cause = cause;
        tellers[i].finding = &findings[i];
        story_tell(&tellers[i]);
    }
    for (int i = 0; i < count; i++)
        doubt_warm_up(&tellers[i], tellers, count);
    bool is_long = add_long_warm_up(account, tellers, count);
    for (int i = 0; i < count; i++) {
        if (!is_long || !only_warms_up(&tellers[i]))
            add_cause(account, &tellers[i]);
    }
    free(tellers);
    free(findings);
}

static void add_unexplained(Account *account)
{
    const LogFunction *function = account->model.function;
    const LimitHit *limit = function->limit;
    /* Only the first releases warn of the limit without a reason. */
    Finding finding = {
        section_of_faults(account), .cost = function->cost,
        .message = limit ? "The log gives no reason. Run again with TORCH_LOGS=recompiles, "
                           "and on PyTorch 2.1 with TORCHDYNAMO_REPORT_GUARD_FAILURES=1 too."
                         : "The log gives no reason. Run again with TORCH_LOGS=recompiles.",
        .line = {account->report->question ? NULL : function->location},
        .records = cJSON_CreateArray()};
    if (limit)
        add_limit(account, &finding);
    report_add(account->report, finding);
}

/* Code that eval, exec or a reload makes anew is a new frame each time, so no guard fails. */
static void add_new_code(Account *account)
{
    const Log *own = account->model.log;
    const LogFunction *function = account->model.function;
    const Plan *first = &own->run.plans.items[function->plans.items[0]];
    Cost cost = {0};
    FOR_EACH (index, &function->plans) {
        const Plan *plan = &own->run.plans.items[*index];
        if (plan->id != first->id && !plan->is_recompile && plan->function == first->function &&
            plan->location == first->location && plan->operators == first->operators) {
            cost.compiles++;
            cost.seconds += plan->seconds;
        }
    }
    if (cost.compiles < MANY_REPEATS - 1 || !first->operators || first->is_resumed ||
        frame_is_wrapper(first->function, first->location))
        return;
    Context *context = own->context;
    Section section = account->blank;
    section.function = account->model.function->name;
    section.cost = cost;
    Finding *finding = report_add(
        account->report, (Finding){report_add_section(account->report, section), .cost = cost,
                                   cost.compiles, .key = "identity",
                                   "its code is made anew each time, as eval, exec or a reload "
                                   "does, and each copy compiles from the start",
                                   .line = {first->call_site ? first->call_site : first->location,
                                            first->call_code}});
    screen_paragraph(&finding->section->opening, 0, STYLE_BOLD,
                     "%s was compiled as new code %d times", account->model.function->name,
                     cost.compiles + 1);
    advice_add(context, account->model.releases, ADVICE_COMPILE_ONCE, NULL, &finding->fixes);
}

bool recompiles_add(const Log *log, Section model, Report *report)
{
    LogFunctions functions = log_functions(log);
    UserSources sources = {log->context, source_from_text(log->context, log->name, "", 0)};
    Teller teller = {log, &sources, log_releases(log)};
    int replayed = 0, sections = report->sections.count;
    FOR_EACH (function, &functions) {
        teller.function = function;
        Account account = {teller, report, model, .has_gaps = log->gaps.count || model.process};
        add_causes(&account);
        if (!function->causes.count && (function->cost.compiles || function->limit))
            add_unexplained(&account);
        add_new_code(&account);
        if (account.faults && replayed++ < REPLAYED_FUNCTIONS)
            log_function_replay(log, &sources, function, &account.faults->fixes);
    }
    user_sources_free(&sources);
    log_functions_free(&functions);
    return report->sections.count > sections;
}
