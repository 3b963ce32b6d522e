#include "codegen/export/cover.h"

#include "analysis/compile/baked_sizes.h"
#include "codegen/export/gaps.h"

/* The first stays under the number of plans that a session keeps. */
enum { ATTEMPT_LIMIT = 200, PLAN_LIMIT = 100, BOX_LIMIT = 20000 };

typedef struct {
    Session *session;
    Domain *domain;
    Coverage *coverage;
    GapSearch search;
    int attempts;
    VEC(Sizing *)
    excuses;             /* each admits the calls that one of the domain's conditions leaves out */
    SizeArray too_large; /* points, one after another */
} Coverer;

static LaunchPlan *prepare(Coverer *coverer, const SizeArray *sizes)
{
    Session *session = coverer->session;
    IrscopeModel *model = &session->model;
    Arena arena = {0};
    IrscopeValue call = domain_call(coverer->domain, sizes, &arena);
    int known = model->plans.count;
    coverer->attempts++;
    /* No class is to get slower code for having been found late. */
    FOR_EACH (site, &session->runner.sites)
        site->variants = 0;
    session->runner.traced = NULL;
    session->runner.lacks_memory = false;
    bool is_planned = irscope_prepare(model, call.items, call.count, &(IrscopeError){0}) &&
                      model->machine.statistics.was_planned;
    arena_free(&arena);
    LaunchPlan *plan = is_planned ? model_find_plan(model) : NULL;
    if (plan && model->plans.count > known)
        vec_push(&coverer->search.sizings, &plan->sizing);
    return plan;
}

static bool prepare_point(Coverer *coverer, const Size *point)
{
    SizeArray sizes = {0};
    domain_sizes_at(coverer->domain, point, &sizes);
    bool is_planned = prepare(coverer, &sizes);
    vec_free(&sizes);
    return is_planned;
}

static bool is_too_large(const Coverer *coverer, const Size *point)
{
    int count = coverer->domain->symbols.count;
    bool is_beyond = false;
    for (int first = 0; !is_beyond && first < coverer->too_large.count; first += count) {
        is_beyond = true;
        for (int i = 0; i < count; i++)
            is_beyond &= point[i].value >= coverer->too_large.items[first + i].value;
    }
    SizeArray sizes = {0};
    domain_sizes_at(coverer->domain, point, &sizes);
    const Size *size = sizes.items;
    FOR_EACH (port, &coverer->domain->interface.ports) {
        double elements = 1;
        for (int d = 0; d < port_size_count(port); d++, size++)
            elements *= port->kind == PORT_INT ? 1 : (double)size->value;
        is_beyond |= elements > (double)memory_of_machine();
    }
    vec_free(&sizes);
    return is_beyond;
}

typedef struct {
    Size point[GAP_SYMBOL_LIMIT];
    Sizing *sizing; /* of the calls that go as far the same way */
    Diagnostic cause;
    bool is_declared; /* the graph says that it is not for such a call */
} Failure;

/* Of the last call. False if the session remembered that from before, and did not follow it. */
static bool take_failure(Coverer *coverer, Failure *failure)
{
    Session *session = coverer->session;
    const Program *program = session->job.program;
    if (!session->runner.traced)
        return false;
    sizing_free(failure->sizing);
    runner_explain_failure(&session->runner, &session->model.arguments, failure->sizing);
    failure->cause = *session->diagnostic;
    failure->is_declared = !program->misfit && program_misfit(program, &session->call);
    return true;
}

/* Brings its point as near to the first call as it can, so that only the cause is left. */
static void isolate_failure(Coverer *coverer, Failure *failure)
{
    const Domain *domain = coverer->domain;
    Size *point = failure->point;
    for (int i = 0; i < domain->symbols.count; i++) {
        Size own = point[i];
        point[i] = size_of(domain->symbols.items[i].expr->value);
        if (own.value != point[i].value &&
            (prepare_point(coverer, point) || !take_failure(coverer, failure)))
            point[i] = own;
    }
}

/* The last guard that the failure met and none of the program's calls meets, or -1. */
static int blame_guard(const Domain *domain, const Sizing *failure)
{
    bool *is_met = NEW(bool, failure->guards.count);
    SizeArray numbers = {0}, gaps = {0};
    FOR_EACH (call, &domain->calls) {
        domain_numbers(domain, call, &numbers);
        gaps_of_guards(failure, &numbers, &gaps);
        for (int i = 0; i < gaps.count; i++)
            is_met[i] |= relation_holds(gaps.items[i].value, failure->guards.items[i].relation, 0);
    }
    int blamed = failure->guards.count - 1;
    while (blamed >= 0 && is_met[blamed])
        blamed--;
    vec_free(&numbers);
    vec_free(&gaps);
    free(is_met);
    return blamed;
}

static void note_failure(Coverer *coverer, const Failure *failure)
{
    const Size *point = failure->point;
    if (coverer->coverage->failure || failure->is_declared)
        return;
    Buffer text = {0};
    FOR_EACH (symbol, &coverer->domain->symbols) {
        if (point[symbol->expr->index].value != symbol->expr->value)
            buffer_printf(&text, "%s %s = %lld", text.length ? "," : "with", symbol->expr->name,
                          (long long)point[symbol->expr->index].value);
    }
    buffer_printf(&text, ", %s", failure->cause.message);
    coverer->coverage->failure = context_take(coverer->session->job.input->context, &text);
}

static GapOutcome give_way(Coverer *coverer, Sizing *excuse)
{
    Domain *domain = coverer->domain;
    int blamed = blame_guard(domain, excuse);
    if (blamed < 0)
        return GAP_UNSURE;
    excuse->guards.items[0] = excuse->guards.items[blamed];
    excuse->guards.count = 1;
    SizeArray numbers = {0}, gaps = {0};
    domain_numbers(domain, &domain->sizes, &numbers);
    gaps_of_guards(excuse, &numbers, &gaps);
    if (!domain_exclude(domain, gaps.items[0], excuse->guards.items[0].relation))
        vec_push(&coverer->search.sizings, excuse);
    vec_free(&numbers);
    vec_free(&gaps);
    return GAP_CHANGED;
}

static GapOutcome fill_gap(void *state, const Size *gap)
{
    Coverer *coverer = state;
    const Session *session = coverer->session;
    int count = coverer->domain->symbols.count;
    if (is_too_large(coverer, gap))
        return GAP_NONE;
    int parts = coverer->search.is_usual ? 2 : 1;
    if (coverer->attempts + count + 1 >= ATTEMPT_LIMIT / parts ||
        session->model.plans.count >= PLAN_LIMIT / parts) {
        coverer->coverage->doubt = "the graph needs too many different plans";
        return GAP_UNSURE;
    }
    if (prepare_point(coverer, gap))
        return GAP_FILLED;
    if (session->runner.lacks_memory) {
        for (int i = 0; i < count; i++)
            vec_push(&coverer->too_large, gap[i]);
        return GAP_NONE;
    }
    Failure failure = {.sizing = NEW(Sizing, 1)};
    vec_push(&coverer->excuses, failure.sizing);
    memcpy(failure.point, gap, sizeof *gap * (size_t)count);
    if (take_failure(coverer, &failure)) {
        isolate_failure(coverer, &failure);
        note_failure(coverer, &failure);
    }
    GapOutcome outcome = give_way(coverer, failure.sizing);
    if (outcome == GAP_UNSURE)
        coverer->coverage->doubt = "the graph fails on some, and no condition on sizes says which";
    return outcome;
}

/* Small sizes come first, so that a search which gives up has still shown something. */
static int64_t search_outwards(Coverer *coverer, bool is_usual)
{
    Coverage *coverage = coverer->coverage;
    coverer->search.is_usual = is_usual;
    coverer->search.budget = BOX_LIMIT;
    coverage->doubt = NULL;
    for (int64_t cap = 1, proved = 0;;) {
        GapOutcome outcome = gaps_search(&coverer->search, cap);
        if (outcome == GAP_UNSURE && !coverage->doubt)
            coverage->doubt = "the plans' guards are too tangled to tell";
        if (outcome == GAP_UNSURE)
            return proved;
        if (outcome == GAP_CHANGED)
            continue;
        int64_t highest = 0;
        FOR_EACH (symbol, &coverer->domain->symbols)
            highest = MAX(highest, symbol->high);
        if (cap >= highest)
            return UNBOUNDED;
        proved = cap;
        cap *= cap < 1 << 13 ? 2 : 8;
    }
}

bool cover_domain(Session *session, Domain *domain, Coverage *coverage)
{
    Coverer coverer = {session, domain, coverage, {domain, .fill = fill_gap, &coverer}};
    bool ok = domain->calls.count <= PLAN_LIMIT ||
              diagnose(session->diagnostic, "a library is built from %d calls at most", PLAN_LIMIT);
    for (int i = 0; ok && i < domain->calls.count; i++) {
        if (!(ok = prepare(&coverer, &domain->calls.items[i])) && domain->calls.count > 1)
            run_blame_call(session->diagnostic, i + 1);
    }
    if (ok && backend_is_gpu(session->backend)) {
        coverage->doubt = domain->symbols.count ? "a GPU's plans are for exact sizes" : NULL;
    } else if (ok) {
        coverage->usual_up_to = search_outwards(&coverer, true);
        coverage->sure_up_to = search_outwards(&coverer, false);
    }
    FOR_EACH (excuse, &coverer.excuses) {
        sizing_free(*excuse);
        free(*excuse);
    }
    vec_free(&coverer.excuses);
    vec_free(&coverer.search.sizings);
    vec_free(&coverer.too_large);
    return ok;
}
