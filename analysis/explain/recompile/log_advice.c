#include "analysis/explain/recompile/log_advice.h"

#include "ir/file.h"

enum { ANY_LATER = 1000, GUARDS_SEARCHED = 64, RENAMED_LIMITS = 7 };

/* Words of a reason or of a frame's name that only some releases print. */
static const struct {
    const char *words;
    Releases releases;
} clues[] = {
    {"' strides mismatch", {0, 1}},
    {"<graph break in ", {0, 1}},
    {"<resume in ", {0, 2}},
    {"___check_global_state(", {1, 4}},
    {"L['", {1, 6}},
    {"torch_dynamo_resume_in_", {2, ANY_LATER}},
    {"GLOBAL_STATE changed", {3, ANY_LATER}},
    {"use_duck_shape", {5, ANY_LATER}},
    {"allow_unspec_int_on_nn_module", {7, ANY_LATER}},
    {", type=<class", {7, ANY_LATER}},
};

/* A clue at odds with those before it is passed over. */
static void narrow(Releases *known, Releases clue)
{
    if (clue.first <= known->last && clue.last >= known->first)
        *known = (Releases){MAX(known->first, clue.first), MIN(known->last, clue.last)};
}

static void narrow_by_words(Releases *known, const char *text)
{
    /* This reason keeps its L['x'] in every release. */
    if (!text || strstr(text, "Cache line invalidated"))
        return;
    for (int i = 0; i < COUNT_OF(clues); i++) {
        if (strstr(text, clues[i].words))
            narrow(known, clues[i].releases);
    }
}

Releases log_releases(const Log *log)
{
    int minor = log_minor_release(log);
    if (minor >= 0)
        return (Releases){minor, minor};
    /* Up to 2.1 a recompile is logged as a tuple. */
    Releases known = {0, log_has_channel(log, "tuples") ? 1 : ANY_LATER};
    FOR_EACH (hit, &log->limits) {
        if (hit->setting)
            narrow(&known, strstr(hit->setting, "cache_size")
                               ? (Releases){0, RENAMED_LIMITS - 1}
                               : (Releases){RENAMED_LIMITS, ANY_LATER});
    }
    for (int i = 0; i < MIN(log->run.guards.count, GUARDS_SEARCHED); i++) {
        const FailedGuard *guard = &log->run.guards.items[i];
        if (guard->entry_function) /* only recent releases print a stack */
            narrow(&known, (Releases){RENAMED_LIMITS, ANY_LATER});
        narrow_by_words(&known, guard->raw);
    }
    FOR_EACH (plan, &log->run.plans) {
        narrow_by_words(&known, plan->function);
        /* Entries have ids from 2.5. That of a frame's first is known without one. */
        if (plan->guard_count && plan->user_function && !path_ends_with(plan->id, "/1"))
            narrow(&known, log->run.guards.items[plan->first_guard].plan < 0
                               ? (Releases){0, 4}
                               : (Releases){5, ANY_LATER});
    }
    /* Between 2.0 and the renaming, a variable is L['x']. */
    const FailedGuard *first = log->run.guards.items;
    if (known.last < RENAMED_LIMITS && log->run.guards.count && first->input && first->raw &&
        first->kind != GUARD_GLOBAL_STATE && !strstr(first->raw, "['"))
        narrow(&known, (Releases){0, 0});
    return known;
}

bool advice_add(Context *context, Releases releases, Advice advice, const char *python,
                FixList *fixes)
{
    static const struct {
        int since;
        const char *name, *message;
    } rows[] = {
#define X(name, since, message) {since, #name, message},
#include "analysis/explain/recompile/advice.def"
#undef X
    };
    int since = rows[advice].since;
    const char *message = rows[advice].message;
    if (releases.last < since)
        return false;
    /* Logs of the first releases have a wording of their own, so they are known. */
    if (releases.first < since && since > 2)
        message = context_printf(context, "%s (from PyTorch 2.%d)", message, since);
    vec_push(fixes, (Fix){message, python, .advice = rows[advice].name});
    return true;
}

void advice_raise_limit(Context *context, Releases releases, const LimitHit *hit, FixList *fixes)
{
    /* The old name still works, so it serves where the release is not known. */
    const char *setting = hit->setting                       ? hit->setting
                          : releases.first >= RENAMED_LIMITS ? "recompile_limit"
                                                             : "cache_size_limit";
    advice_add(context, releases, ADVICE_RAISE_LIMIT,
               context_printf(context, "torch._dynamo.config.%s = %lld", setting,
                              2 * (long long)MAX(hit->limit, 1)),
               fixes);
}
