/* One node may be lowered to several kernels: a split reduction, or a call with copies of its
 * inputs. Each but the last is a part, and stands between the node and one of its inputs. */
#include "analysis/stages/layer.h"

static NodeId maker_of_buffer(const Layer *layer, int buffer)
{
    int operation = layer->lowered->buffers.items[buffer].operation;
    return operation < 0 ? 0 : layer->lowered->operations.items[operation].maker;
}

bool layer_loads(const Layer *layer, const LoweredOperation *operation, NodeId node, ValueId value)
{
    const LoopBody *body = &operation->loops.body;
    for (const BodyAccess *each = body->accesses; each < body->accesses + body->access_count;
         each++) {
        if ((each->kind == ACCESS_LOAD || each->kind == ACCESS_SEARCH) &&
            (maker_of_buffer(layer, each->buffer) == node ||
             (value && layer->lowered->buffers.items[each->buffer].value == value)))
            return true;
    }
    return false;
}

static bool computes(const LoweredOperation *operation, NodeId node)
{
    FOR_EACH (each, &operation->nodes) {
        if (*each == node)
            return true;
    }
    return false;
}

/* Through any views of what it loads. */
static bool works_on(const Layer *layer, const LoweredOperation *operation, ValueId value)
{
    const Graph *source = layer->source;
    for (;; value = node_input(source, value_node(source, value), 0)) {
        NodeId node = value_node(source, value);
        if (computes(operation, node) || layer_loads(layer, operation, node, value))
            return true;
        if (layer->home[node] || !node_input_count(source, node))
            return false;
    }
}

static bool has_part(const Layer *layer, const NodePartList *found, NodeId user, ValueId input)
{
    FOR_EACH (part, found) {
        if (part->user == user && part->input == input)
            return true;
    }
    return map_find(&layer->parts, (int[]){user, input}, 2 * sizeof(int));
}

NodePart layer_find_part(const Layer *layer, const LoweredOperation *operation,
                         const NodePartList *found)
{
    const Graph *source = layer->source;
    NodePart best = {operation};
    bool is_resumed = layer_loads(layer, operation, operation->maker, 0);
    FOR_EACH_INPUT (argument, source, operation->maker) {
        NodeId list = value_node(source, argument);
        bool is_list = node_kind(source, list) == PRIM_LIST_CONSTRUCT;
        for (int i = 0; i < (is_list ? node_input_count(source, list) : 1); i++) {
            NodePart part = {operation, is_list ? list : operation->maker,
                             is_list ? node_input(source, list, i) : argument};
            bool is_taken = has_part(layer, found, part.user, part.input);
            if (!value_is_tensor(source, part.input) ||
                !(works_on(layer, operation, part.input) || (is_resumed && is_taken)))
                continue;
            if (!is_taken)
                return part;
            best = best.input ? best : part;
        }
    }
    return best;
}
