/* The steps that Inductor adds to a history, after its passes. Each has a graph of its own. */
#include "analysis/inductor/predict.h"
#include "analysis/view/history_state.h"

static void add_stage(PassHistory *history, InductorStage stage, int fusions, int place)
{
    vec_push(&history->steps, (HistoryStep){stage.name, stage.summary,
                                            stage.content == SHOWS_ROUND ? "rounds" : stage.name,
                                            .is_code = stage.content != SHOWS_GRAPH,
                                            .is_predicted = true, .regrouped = fusions});
    vec_push(&history->state->steps, (StepState){place, history->steps.count - 1, .stage = stage});
}

static void add_rounds(PassHistory *history, InductorStage stage, int place)
{
    const KernelSchedule *schedule = history->state->prediction->schedule;
    for (stage.round = 1; stage.round < schedule->rounds.count; stage.round++) {
        const ScheduleRound *round = &schedule->rounds.items[stage.round];
        stage.name = context_printf(history->context, "round-%d", stage.round);
        stage.summary =
            context_printf(history->context, "the scheduler makes %s%s",
                           words_count(history->context, round->fusions.count, "fusion"),
                           round->may_reorder_loops ? ", and may reorder loops" : "");
        if (round->fusions.count)
            add_stage(history, stage, round->fusions.count, place);
    }
}

bool history_add_kernels(PassHistory *history, Diagnostic *diagnostic)
{
    HistoryState *state = history->state;
    Prediction *prediction = state->prediction = NEW(Prediction, 1);
    if (!inductor_predict(prediction, &history->job, diagnostic)) {
        if (prediction->is_refused)
            context_note(history->context, &history->notes, "%s", diagnostic->message);
        return prediction->is_refused;
    }
    FOR_EACH (note, &prediction->compilation.notes)
        context_note(history->context, &history->notes, "%s", *note);
    state->rewrites = rewrite_index(&prediction->compilation);
    int place = prediction->compilation.done;
    for (int i = 0; i < inductor_stage_count; i++) {
        if (inductor_stage_table[i].content == SHOWS_ROUND)
            add_rounds(history, inductor_stage_table[i], place);
        else
            add_stage(history, inductor_stage_table[i], 0, place);
    }
    return true;
}

const Prediction *history_prediction(const PassHistory *history)
{
    const Prediction *prediction = history->state->prediction;
    return prediction && prediction->schedule ? prediction : NULL;
}

int history_shared_nodes(const PassHistory *history)
{
    return history->state->prediction->compilation.graph->nodes.count;
}

void history_free_kernels(HistoryState *state)
{
    if (state->prediction)
        prediction_free(state->prediction);
    free(state->prediction);
}

const KernelGraph *history_kernels(PassHistory *history, int step)
{
    StepState *state = state_of(history, step);
    if (!history->steps.items[step].is_predicted)
        return NULL;
    if (!state->kernels.graph)
        kernel_graph_build(&state->kernels, history->state->prediction, state->stage.round);
    return &state->kernels;
}

/* Of the finished kernels, whatever the step. */
void history_print_kernel(PassHistory *history, int step, NodeId node, Screen *screen)
{
    int last = history_find(history, stage_name(STAGE_FUSION));
    if (history->steps.items[step].is_predicted &&
        state_of(history, step)->stage.round == LAST_ROUND)
        last = step;
    else
        node = history_follow(history, step, node, last);
    if (node)
        kernel_graph_print_reason(history_kernels(history, last), node, screen);
    else
        screen_paragraph(screen, 2, STYLE_PLAIN, "gone before lowering: its history says where");
}
