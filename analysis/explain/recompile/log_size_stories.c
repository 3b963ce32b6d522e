/* Recompiling for sizes: why one was a constant, or what was asked of it as a symbol. */
#include "analysis/explain/recompile/log_teller.h"

enum { SEARCHED_GUARDS = 8 };

/* What a wrapper receives, as in a library's own loop, is no variable that the user could mark. */
static bool is_out_of_reach(const char *name)
{
    return starts_with(name, "kwargs[") || starts_with(name, "args[");
}

/* Whether an entry that was compiled for the size's second value still had it as a constant. */
static bool stayed_constant(const LogCause *cause, const FailedGuard *change)
{
    if (!change->actual || strtol(change->actual, NULL, 10) < 2)
        return false;
    FOR_EACH (each, &cause->guards) {
        if ((*each)->input == change->input && (*each)->dimension == change->dimension &&
            (*each)->expected == change->actual)
            return true;
    }
    return false;
}

/* A trace's record of the line that fixed a size, in an entry that then failed on it; or NULL. */
static const LoggedCondition *find_fixing_line(const Teller *teller)
{
    const Log *log = teller->log;
    for (int i = 0; i < MIN(teller->cause->guards.count, SEARCHED_GUARDS); i++) {
        const FailedGuard *guard = teller->cause->guards.items[i];
        const char *size = context_printf(teller->context, "%s.size()[%d]",
                                          guard->input ? guard->input : "", guard->dimension);
        FOR_EACH (condition, &log->conditions) {
            if (condition->location && condition->text == size && guard->plan >= 0 &&
                condition->id == log->run.plans.items[guard->plan].id)
                return condition;
        }
    }
    return NULL;
}

static bool is_module_state(const FailedGuard *guard)
{
    return has(guard->input, "_parameters[") || has(guard->input, "_buffers[") ||
           has(guard->raw, "force_parameter_static_shapes");
}

static void explain_size(Teller *teller, bool stays_constant, const char *marks)
{
    const LoggedCondition *fixing = find_fixing_line(teller);
    if (is_module_state(teller->first)) {
        buffer_puts(
            &teller->text,
            ": the sizes of parameters and buffers are compiled in, even under dynamic=True");
        advise(teller, "let them be symbols",
               "torch._dynamo.config.force_parameter_static_shapes = False\n"
               "torch._dynamo.config.force_nn_module_property_static_shapes = False");
    } else if (fixing) {
        teller->finding->line = (UserLine){fixing->location, fixing->code};
        buffer_puts(&teller->text,
                    ": this line needs its value, so it is compiled in even under dynamic=True");
        advise(teller,
               "use tensor operators in place of a Python loop or number, or pad to a few sizes",
               NULL);
    } else if (stays_constant) {
        buffer_puts(
            &teller->text,
            ": it is compiled in each time, so either dynamic=False is set, or a line needs its value, as a loop over it does");
        advise(
            teller,
            log_has_channel(teller->log, "trace")
                ? "drop dynamic=False, or pad to a few sizes"
                : "drop dynamic=False if it is set, or else find the line with irwhy recompile -- python your_script.py",
            NULL);
    } else {
        buffer_puts(&teller->text, ": a size is compiled in until it has changed once");
        if (is_out_of_reach(teller->name))
            advise(teller, "compile for any size", "torch.compile(model, dynamic=True)");
        else
            advise(teller, "mark it before the first call", marks);
    }
}

void tell_size(Teller *teller)
{
    uint64_t told = 0;
    Buffer python = {0};
    bool stays_constant = false;
    FOR_EACH (each, &teller->cause->guards) {
        const FailedGuard *guard = *each;
        uint64_t bit = (uint64_t)1 << (guard->dimension & (RANK_LIMIT - 1));
        if (told & bit || guard->input != teller->first->input)
            continue;
        buffer_printf(&teller->text, told ? ", and so does %s.size(%d)" : "%s.size(%d) changes",
                      teller->name, guard->dimension);
        tell_values(teller, guard);
        stays_constant |= stayed_constant(teller->cause, guard);
        buffer_printf(&python, "%storch._dynamo.mark_dynamic(%s, %d)", told ? "; " : "",
                      teller->name, guard->dimension);
        told |= bit;
    }
    explain_size(teller, stays_constant, context_take(teller->context, &python));
}

static void tell_condition(Teller *teller)
{
    const FailedGuard *first = teller->first;
    const char *condition = first->expected ? first->expected : first->message;
    bool is_on_sizes = has(condition, ".size(") || has(condition, ".stride(") ||
                       has(condition, ".storage_offset(");
    buffer_printf(&teller->text, "a condition on %s no longer holds: %s",
                  is_on_sizes ? "sizes" : teller->name, condition);
    if (is_on_sizes && starts_with(condition, "2 <= ") && has(condition, "] <= "))
        buffer_puts(&teller->text, ". The size passed the upper bound, unless it fell to 0 or 1");
}

void tell_shape(Teller *teller)
{
    const FailedGuard *first = teller->first;
    int dimension = MAX(first->dimension, 0);
    if (teller->cause->story == RECOMPILE_ZERO_OR_ONE) {
        buffer_printf(&teller->text,
                      "%s.size(%d) fell to 0 or 1, which a symbolic size never stands for",
                      teller->name, dimension);
        advise(teller, "pad it to 2, or have it treated as any size",
               context_printf(teller->context, "torch._dynamo.decorators.mark_unbacked(%s, %d)",
                              teller->name, dimension));
    } else if (teller->cause->story == RECOMPILE_EQUAL_BY_CHANCE) {
        buffer_printf(&teller->text, "two sizes were equal by chance, and so shared a symbol: %s",
                      first->expected ? first->expected : first->message);
        advise(teller, "give equal sizes symbols of their own",
               "torch.fx.experimental._config.use_duck_shape = False");
    } else {
        tell_condition(teller);
    }
}
