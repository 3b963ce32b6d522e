/* Puts Inductor's refusals, and its silences, into words. */
#include "analysis/explain/fusion/kernels.h"

/* Of "c0: 128, c1: 64". A symbolic size gives 0. */
static double step_count(const char *ranges)
{
    double count = 1;
    for (char *end = NULL; (ranges = strchr(ranges, ':')); ranges = end) {
        count *= (double)strtoll(ranges + 1, &end, 10);
        if (*end && *end != ',')
            return 0;
    }
    return count;
}

/* The outermost loop that the index ignores, so that it meets each element again; or -1. */
static int ignored_loop(const BufferAccess *access)
{
    enum { LOOP_LIMIT = 10 };
    const char *range = access->ranges;
    for (int loop = 0; *range && loop < LOOP_LIMIT; loop++) {
        char variable[8];
        snprintf(variable, sizeof variable, "%.*s", (int)strcspn(range, ":"), range);
        if (!strstr(access->index, variable))
            return loop;
        range += strcspn(range, ",");
        range += strspn(range, ", ");
    }
    return -1;
}

static bool is_indirect(const BufferAccess *access)
{
    return strstr(access->index, "tmp") || strstr(access->index, "indirect");
}

static const char *describe_reduction(Context *context, const SchedulerNode *node)
{
    if (!node->dimensions)
        return context_printf(context, "%s is a reduction", kernels_node_title(node));
    return context_printf(context, "%s runs over dimension%s %s", kernels_node_title(node),
                          strchr(node->dimensions, ',') ? "s" : "", node->dimensions);
}

static const char *describe_mismatch(Context *context, Boundary *boundary,
                                     const BufferAccess *first, const BufferAccess *second)
{
    const SchedulerNode *node = boundary->node, *other = boundary->other;
    const char *one = kernels_node_title(node), *two = kernels_node_title(other);
    double steps[2] = {step_count(first->ranges), step_count(second->ranges)};
    if (strcmp(one, two) == 0) {
        one = boundary->graph->is_predicted ? "the first" : node->name;
        two = boundary->graph->is_predicted ? "the second" : other->name;
    }
    if (is_indirect(first) || is_indirect(second))
        return context_printf(context, "%s uses positions that come from data (indirect index)",
                              is_indirect(first) ? one : two);
    if (node->kind == SCHEDULED_REDUCTION && !boundary->are_siblings && ignored_loop(first) < 0 &&
        ignored_loop(second) == 0) {
        boundary->fix.message = "lay the data out so that the reduced dimension is the last";
        return context_printf(
            context,
            "%s, so it shares no outer loop with %s, which reads the whole result "
            "again at each outer step (broadcast)",
            describe_reduction(context, node), two);
    }
    if ((ignored_loop(first) < 0) != (ignored_loop(second) < 0))
        return context_printf(
            context, "%s reads each element many times, and %s meets it once (broadcast)",
            ignored_loop(first) < 0 ? two : one, ignored_loop(first) < 0 ? one : two);
    if (steps[0] && steps[1] && steps[0] != steps[1])
        return context_printf(context,
                              "%s covers %.0f elements of the buffer, and %s %.0f (element count)",
                              one, steps[0], two, steps[1]);
    if (first->index == second->index && first->ranges == second->ranges)
        return "irscope cannot tell why, for the two index the buffer alike";
    if (first->index == second->index)
        return "their loops have different bounds, which are symbolic (element count, probably)";
    const SchedulerNode *strided = strchr(second->index, '*') ? other : node;
    if (strided->kind == SCHEDULED_REDUCTION && strided->dimensions)
        return context_printf(context,
                              "%s, and so walks the buffer in another order than %s (loop order)",
                              describe_reduction(context, strided), strided == node ? two : one);
    return context_printf(context, "%s and %s walk the buffer in different orders (loop order)",
                          one, two);
}

static void explain_mismatch(Context *context, Boundary *boundary, const BufferAccess *first,
                             const BufferAccess *second)
{
    if (!first || !first->index || !second->index) {
        boundary->message =
            first
                ? "one of them depends on the whole buffer, as an in-place write does, so no elements line up"
                : "they do not index a buffer alike, and the log does not show how";
        return;
    }
    boundary->message = describe_mismatch(context, boundary, first, second);
    boundary->detail =
        context_printf(context, "%s has %s[%s] over {%s}; %s has %s[%s] over {%s}.",
                       boundary->node->name, first->buffer, first->index, first->ranges,
                       boundary->other->name, second->buffer, second->index, second->ranges);
}

/* The C++ backend refuses without a word. */
static void explain_silence(Context *context, Boundary *boundary, const SchedulerBuffer *buffer)
{
    const SchedulerNode *node = boundary->node, *other = boundary->other;
    const char *title = kernels_node_title(node);
    bool loops_differ = node->on_cpu && node->loops && other->loops && node->loops != other->loops;
    boundary->reason = loops_differ ? REASON_LOOPS : REASON_UNKNOWN;
    if (node->kind == SCHEDULED_REDUCTION) {
        boundary->message =
            context_printf(context, "%s is a reduction, which must end before %s reads it", title,
                           kernels_node_title(other));
    } else if (buffer->readers.count > 1) {
        boundary->reason = REASON_SEVERAL_USERS;
        boundary->message = context_printf(
            context,
            "%s has %d users, and is stored by a loop of its own rather than computed in each",
            title, buffer->readers.count);
    } else {
        boundary->message =
            context_printf(context, "%s is stored by a loop of its own%s", title,
                           buffer->is_output ? ", and is an output of the graph" : "");
    }
    if (!(boundary->graph->sections & SECTION_FUSION)) {
        boundary->detail = "Why the loops were not merged would be in the fusion channel.";
        return;
    }
    boundary->detail =
        loops_differ
            ? context_printf(
                  context,
                  "The log gives no reason. Probably the C++ backend could not merge the "
                  "loops, which are %s and %s.",
                  node->loops, other->loops)
            : "The log gives no reason, and irscope cannot tell why the loops were not merged.";
}

void kernels_explain_pair(Context *context, Boundary *boundary, const Refusal *refusal,
                          const BufferAccess *first, const BufferAccess *second)
{
    if (!refusal) {
        explain_silence(context, boundary, inductor_buffer(boundary->graph, first->buffer));
        return;
    }
    const RefusalRule *rule = refusal_rule(refusal->kind);
    boundary->raw = refusal->words;
    boundary->cause = rule->key;
    boundary->reason = rule->reason;
    boundary->message = rule->message;
    boundary->settings[0] = rule->setting;
    if (refusal->kind == REFUSAL_NO_SHARED_DATA || refusal->kind == REFUSAL_INDEX_MISMATCH)
        explain_mismatch(context, boundary, first, second);
    else if (rule->relaxed)
        boundary->fix = (Fix){"change the setting that forbids it",
                              context_printf(context, "torch._inductor.config.%s = %s",
                                             rule->setting, rule->relaxed)};
    else if (rule->setting)
        boundary->detail =
            context_printf(context, "It depends on torch._inductor.config.%s.", rule->setting);
}
