#include "analysis/explain/idioms/advisor.h"

#include "analysis/report/report.h"

enum { LEAST_TRIAL_COST = 2000 }; /* so that the budget caps the trials of a small graph too */

/* The settings that are worth a trial. Others, such as split_reductions, would save bytes and lose
 * time. */
static const struct {
    const char *key, *value;
} relaxations[] = {
    {"realize_reads_threshold", "16"},
    {"realize_acc_reads_threshold", "32"},
    {"realize_cpu_acc_reads_threshold", "32"},
    {"realize_opcount_threshold", "100"},
    {"realize_cpu_opcount_threshold", "100"},
    {"max_fusion_size", "256"},
    {"max_pointwise_cat_inputs", "32"},
    {"score_fusion_memory_threshold", "1"},
    {"triton.tiling_prevents_pointwise_fusion", "false"},
    {"triton.tiling_prevents_reduction_fusion", "false"},
};

Cost prediction_cost(const Prediction *prediction)
{
    const InductorGraph *graph = &prediction->kernels;
    Cost cost = {0};
    FOR_EACH (group, &graph->groups) {
        bool works = !node_moves_nothing(group_leader(graph, group));
        cost.bytes += works ? group->bytes : 0;
        cost.launches += works;
    }
    return cost;
}

static const Job *job_of(const Advisor *advisor)
{
    return &advisor->prediction->compilation.job;
}

static bool evaluate(Evaluator *evaluator, const Job *job)
{
    *evaluator =
        (Evaluator){job->input, .tensors = &job->program->tensors, .device = job->program->device};
    return job->call_count && eval_graph(evaluator, job->calls->arguments);
}

void advisor_begin(Advisor *advisor, const Prediction *prediction, const Source *dump,
                   int64_t *budget)
{
    const Job *job = &prediction->compilation.job;
    const Graph *graph = job->input;
    bool is_post_grad =
        job->start >= schedule_end_of(&prediction->compilation.schedule, STAGE_POST_GRAD);
    *advisor = (Advisor){prediction,
                         {graph, is_post_grad},
                         {graph, {graph->context, dump}},
                         prediction_cost(prediction),
                         job->start ? MAYBE : YES};
    advisor->budget = budget;
    if (evaluate(&advisor->matcher.shapes, job))
        matcher_search(&advisor->matcher);
}

void advisor_free(Advisor *advisor)
{
    matcher_free(&advisor->matcher);
    quoter_free(&advisor->quoter);
    map_free(&advisor->tried);
}

static int count_guesses(const Prediction *prediction)
{
    int count = 0;
    FOR_EACH (operation, &prediction->lowered->operations)
        count += operation->is_guess;
    return count;
}

/* "It saves 34 MB of 50 MB, and 2 of 3 launches" */
static const char *describe_saving(Context *context, Cost before, Cost after)
{
    int fewer = before.launches - after.launches;
    Buffer text = {0};
    buffer_puts(&text, "It saves ");
    if (after.bytes < before.bytes)
        buffer_printf(&text, "%s of %s%s", words_bytes(context, before.bytes - after.bytes),
                      words_bytes(context, before.bytes), fewer > 0 ? ", and " : "");
    if (fewer > 0)
        buffer_printf(&text, "%d of %d launches", fewer, before.launches);
    else if (fewer < 0)
        buffer_printf(&text, ", for %d more launch%s", -fewer, fewer == -1 ? "" : "es");
    return context_take(context, &text);
}

/* Fills in what the job costs. False if it fails, or rests on a guess that the first did not. */
static bool measure(Advisor *advisor, const Job *job, Fix *fix)
{
    Prediction trial;
    Diagnostic ignored;
    *advisor->budget -= MAX(job->input->nodes.count, LEAST_TRIAL_COST);
    bool is_sound = inductor_predict(&trial, job, &ignored) &&
                    count_guesses(&trial) <= count_guesses(advisor->prediction);
    if (is_sound) {
        cJSON *kernels = cJSON_CreateArray();
        prediction_add_kernels(&trial, kernels);
        char *text = cJSON_PrintUnformatted(kernels);
        fix->kernels = context_string(job->input->context, text);
        fix->before = advisor->cost;
        fix->after = prediction_cost(&trial);
        cJSON_free(text);
        cJSON_Delete(kernels);
    }
    prediction_free(&trial);
    return is_sound;
}

static bool saves(Advisor *advisor, const Job *job, Fix *fix)
{
    if (!measure(advisor, job, fix) || cost_compare(fix->before, fix->after) >= 0)
        return false;
    fix->effect = describe_saving(job->input->context, fix->before, fix->after);
    return true;
}

/* The place for a trial's result. False if it has been made, or may not be. */
static bool begin_trial(Advisor *advisor, const void *key, size_t length, Fix **fix)
{
    MapEntry *entry = map_insert(&advisor->tried, key, length);
    bool is_new = !entry->pointer;
    if (is_new)
        entry->pointer = ARENA_NEW(&job_of(advisor)->input->context->arena, Fix, 1);
    *fix = (Fix *)entry->pointer;
    return is_new && *advisor->budget > 0;
}

const Fix *advisor_try_setting(Advisor *advisor, const char *key)
{
    Job job = *job_of(advisor);
    Context *context = job.input->context;
    Diagnostic ignored;
    Fix *fix = NULL;
    for (int i = 0; i < COUNT_OF(relaxations); i++) {
        if (strcmp(relaxations[i].key, key) != 0 || !begin_trial(advisor, key, strlen(key), &fix))
            continue;
        const char *assignment = context_printf(context, "%s=%s", key, relaxations[i].value);
        if (!settings_assign(&job.pipeline.settings, assignment, &ignored) ||
            !saves(advisor, &job, fix))
            break;
        Buffer python = {0};
        setting_print_python(setting_find(key, &ignored), &job.pipeline.settings, &python);
        fix->message =
            context_printf(context, "change a setting before compiling (--set %s)", assignment);
        fix->python = context_take(context, &python);
        fix->evidence = EVIDENCE_SIMULATED;
    }
    return fix && fix->message ? fix : NULL;
}

/* A copy of the job's graph and first call, being changed. */
typedef struct {
    Graph *graph;
    VEC(Datum) arguments;
} Copy;

static ValueId feed(Copy *copy, const Tensor *tensor)
{
    Graph *graph = copy->graph;
    Tensor *own = tensor_new_like(&graph->context->arena, tensor);
    vec_push(&copy->arguments, datum_tensor(own));
    return node_add_output(graph, block_head(graph, graph->root), tensor_type(graph->context, own));
}

static bool apply_match(Copy *copy, const Match *match)
{
    Graph *graph = copy->graph;
    SnippetVariable variables[MATCH_OPERAND_LIMIT];
    ValueId results[RESULT_LIMIT];
    for (int i = 0; i < match->operand_count; i++) {
        variables[i] = match->operands[i].variable;
        if (match->operands[i].fed)
            variables[i].value = feed(copy, match->operands[i].fed);
    }
    int count = fx_snippet_build(
        builder_before(graph, match->root),
        context_printf(graph->context, "%s%s", match->setup ? match->setup : "", match->python),
        variables, match->operand_count, results);
    if (count && match->keyword) {
        node_set_input(graph, match->root,
                       overload_find(node_overload(graph, match->root), match->keyword),
                       results[0]);
        return true;
    }
    for (int i = 0; i < MIN(count, node_output_count(graph, match->root)); i++)
        value_replace_uses(graph, node_output(graph, match->root, i), results[i]);
    /* No pass would remove those that write. */
    for (bool has_removed = true; has_removed;) {
        has_removed = false;
        FOR_EACH (node, &match->nodes) {
            bool is_dead = node_block(graph, *node) && !node_has_uses(graph, *node);
            if (is_dead)
                node_remove(graph, *node);
            has_removed |= is_dead;
        }
    }
    return count && !node_block(graph, match->root);
}

static bool lie_alike(const Tensor *a, const Tensor *b)
{
    for (int d = 0; d < a->rank; d++) {
        if (a->sizes[d].value > 1 && a->strides[d].value != b->strides[d].value)
            return false;
    }
    return true;
}

static bool are_alike(const Tensor *a, const Tensor *b)
{
    return tensor_same_sizes(a, b) && a->dtype == b->dtype && a->device == b->device;
}

/* False unless the copy runs, and gives results of the same types. Forgets the types that the
 * change has made stale. */
static bool check_results(const Advisor *advisor, const Job *job, Graph *graph, bool *moves_strides)
{
    const Graph *input = job_of(advisor)->input;
    Matcher changed = {graph};
    bool fits = evaluate(&changed.shapes, job);
    for (int i = 0; fits && i < block_result_count(graph, graph->root); i++) {
        const Tensor *old = matcher_tensor(&advisor->matcher, block_result(input, input->root, i));
        const Tensor *new = matcher_tensor(&changed, block_result(graph, graph->root, i));
        fits = !old || (new &&are_alike(old, new));
        *moves_strides |= fits && old && !lie_alike(old, new);
    }
    for (ValueId value = 1; fits && value < input->values.count; value++) {
        const Tensor *old = matcher_tensor(&advisor->matcher, value),
                     *new = matcher_tensor(&changed, value);
        if (old && new && !(are_alike(old, new) && lie_alike(old, new)))
            graph_value(graph, value)->type = type_basic(graph->context, TYPE_TENSOR);
    }
    evaluator_free(&changed.shapes);
    return fits;
}

static bool are_twins(Advisor *advisor, NodeId a, NodeId b)
{
    const Node *first = graph_node(advisor->matcher.graph, a),
               *second = graph_node(advisor->matcher.graph, b);
    return first->location == second->location && first->op == second->op &&
           quoter_phrase(&advisor->quoter, a) == quoter_phrase(&advisor->quoter, b);
}

/* An edit changes all that its code makes, which must be just what was tried. */
static void add_wording(Advisor *advisor, const Match *match, int tried, bool moves_strides,
                        Fix *fix)
{
    const Graph *graph = advisor->matcher.graph;
    Wording wording = match_word(&advisor->quoter, match);
    const char *caveat = match->caveat ? match->caveat
                         : moves_strides
                             ? "a result then has other strides, which the caller may see"
                         : wording_hides_sizes(&wording)
                             ? "later lines may read the result's size, which is then smaller"
                             : NULL;
    fix->message =
        caveat ? context_printf(graph->context, "%s (%s)", match->advice, caveat) : match->advice;
    fix->evidence = caveat ? EVIDENCE_INEXACT : EVIDENCE_SIMULATED;
    Patch edits = {0};
    FOR_EACH_NODE (node, graph, graph->root)
        tried -= are_twins(advisor, match->spoken, node);
    if (!tried)
        wording_edit(&wording, &edits);
    fix->python = edits.count ? wording.python : wording_with_warnings(&wording);
    fix->edit_count = edits.count;
    if (edits.count)
        fix->edits = arena_copy(&graph->context->arena, edits.items,
                                sizeof(SourceEdit) * (size_t)edits.count);
    vec_free(&edits);
}

/* New operators must take the passes that a post-grad graph has behind it. */
static bool can_start_over(Advisor *advisor)
{
    Job job = *job_of(advisor);
    Fix again = {0};
    job.start = 0;
    if (advisor->replays == MAYBE)
        advisor->replays =
            tristate(measure(advisor, &job, &again) && !cost_compare(again.before, again.after));
    return advisor->replays == YES;
}

static void try_match(Advisor *advisor, const Match *match, Fix *fix)
{
    Job job = *job_of(advisor);
    Copy copy = {graph_clone(job.input)};
    Call call = *job.calls;
    for (int i = 0; i < call.count; i++)
        vec_push(&copy.arguments, call.arguments[i]);
    int tried = 0;
    bool is_made = true, moves_strides = false;
    /* From the last, since its operands may be what an earlier one replaces. */
    for (int i = advisor->matcher.matches.count - 1; is_made && i >= 0; i--) {
        const Match *other = &advisor->matcher.matches.items[i];
        if (other->idiom == match->idiom && other->python == match->python &&
            are_twins(advisor, match->spoken, other->spoken)) {
            is_made = apply_match(&copy, other);
            tried++;
        }
    }
    graph_name_values(copy.graph);
    job.input_types = copy.arguments.count == call.count ? job.input_types : NULL;
    call = (Call){copy.arguments.count, copy.arguments.items};
    job.input = copy.graph;
    job.calls = &call;
    job.call_count = 1;
    job.start = 0;
    if (is_made && check_results(advisor, &job, copy.graph, &moves_strides) &&
        saves(advisor, &job, fix))
        add_wording(advisor, match, tried, moves_strides, fix);
    vec_free(&copy.arguments);
    graph_free(copy.graph);
}

const Fix *advisor_try_match(Advisor *advisor, const Match *match)
{
    const void *key[] = {match->idiom, match->python,
                         graph_node(advisor->matcher.graph, match->spoken)->location,
                         quoter_phrase(&advisor->quoter, match->spoken)};
    Fix *fix = NULL;
    if (begin_trial(advisor, (const void *)key, sizeof key, &fix) && can_start_over(advisor))
        try_match(advisor, match, fix);
    return fix->message ? fix : NULL;
}
