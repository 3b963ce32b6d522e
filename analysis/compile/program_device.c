#include "analysis/compile/program_device.h"

#include "analysis/compile/placement.h"
#include "analysis/eval/eval.h"

/* Any other 0-dim tensor is likely a Python number of a trace, and mixes with every device. */
static Map tensors_on(const Program *program, Device device)
{
    const Graph *graph = program->graph;
    Map moved = {0}, inputs = {0};
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        map_insert(&inputs, value_name(graph, input), strlen(value_name(graph, input)));
    MAP_FOR_EACH (entry, &program->tensors) {
        Tensor *tensor = arena_copy(&graph->context->arena, entry->pointer, sizeof *tensor);
        if (tensor->rank || map_find(&inputs, entry->key, entry->length))
            tensor->device = device;
        map_insert(&moved, entry->key, entry->length)->pointer = tensor;
    }
    map_free(&inputs);
    return moved;
}

void program_place(Program *program, Device device)
{
    Placement made = graph_placement(program->graph, program->front_end);
    Placement called = calls_placement(program->calls.items, program->calls.count);
    Device home = made.is_mixed ? NULL : made.device;
    if (!device && !called.device && !device_is_cpu(home))
        device = home;
    program->device = device;
    if (!device || called.is_mixed || (called.device && !device_equal(called.device, device)))
        return;
    if (home && !device_equal(home, device))
        graph_move(program->graph, program->front_end, home, device);
    Map moved = tensors_on(program, device);
    map_free(&program->tensors);
    program->tensors = moved;
}

static Program copy_moved(const Program *program, const Graph *graph, const Call *calls, int count,
                          Device from, Device to)
{
    Program copy = *program;
    copy.graph = graph_clone(graph);
    copy.device = to;
    copy.tensors = tensors_on(program, to);
    copy.calls = (CallList){0};
    copy.notes = (StringList){0};
    graph_move(copy.graph, copy.front_end, from, to);
    for (int i = 0; i < count; i++)
        vec_push(&copy.calls, call_moved(&graph->context->arena, calls[i], from, to));
    FOR_EACH (note, &program->notes)
        vec_push(&copy.notes, *note);
    return copy;
}

Program program_on_gpu(const Program *program, const Graph *graph, const Call *calls, int count)
{
    return copy_moved(program, graph, calls, count, DEVICE_CPU, DEVICE_CUDA);
}

Program program_moved(const Program *program, Device device)
{
    const CallList *calls = &program->calls;
    Placement placement = calls_placement(calls->items, calls->count);
    Device from = placement.device && !placement.is_mixed ? placement.device
                  : device_is_cpu(device)                 ? DEVICE_CUDA
                                                          : DEVICE_CPU;
    return copy_moved(program, program->graph, calls->items, calls->count, from, device);
}

/* How badly the first call fits. On assumed tensors, a clash of devices only costs a guess. */
static int64_t count_guesses(const Program *program)
{
    Diagnostic ignored;
    Evaluator evaluator = {program->graph, &ignored, .tensors = &program->tensors,
                           .device = program->device};
    bool fits = eval_graph(&evaluator, program->calls.items[0].arguments);
    int64_t guesses = fits ? evaluator.assumed : INT64_MAX;
    evaluator_free(&evaluator);
    return guesses;
}

/* A script may make a tensor with no device, as torch.zeros(3) does, and add it to an input. */
void program_assume_gpu(Program *program)
{
    if (program->device || graph_placement(program->graph, program->front_end).device)
        return;
    Program moved = program_on_gpu(program, program->graph, program->calls.items, 1);
    if (count_guesses(&moved) > count_guesses(program)) {
        program_free(&moved);
        return;
    }
    program_free(program);
    *program = moved;
    program->device_assumed = true;
}
