#include "analysis/inductor/lower/extern.h"

#include "analysis/logs/inductor_tables.h"

typedef VEC(Lazy *) LazyList;

static bool is_complex(Dtype dtype)
{
    return dtype_class(dtype) == CLASS_COMPLEX;
}

static void classify(LoweredOperation *operation, bool has_complex)
{
    CallKind kind = call_kind_of(operation->callee, has_complex, false);
    operation->kind = kind == CALL_LIBRARY ? OPERATION_LIBRARY : OPERATION_FALLBACK;
    operation->why = kind == CALL_LIBRARY ? NULL : call_rule(kind)->message;
}

int extern_add(Lowerer *l, const char *callee, Device device, Lazy *const *inputs, int count)
{
    int id = lowerer_add_operation(l, OPERATION_FALLBACK, device);
    LoweredOperation *operation = lowerer_operation(l, id);
    bool has_complex = false;
    for (int i = 0; i < count; i++) {
        if (inputs[i]) {
            vec_push(&operation->inputs, inputs[i]->backing->buffer);
            has_complex |= is_complex(inputs[i]->dtype);
        }
    }
    operation->callee = callee;
    classify(operation, has_complex);
    return id;
}

Lazy *extern_result(Lowerer *l, int operation, BufferLayoutKind kind, const Tensor *layout)
{
    return lazy_from_buffer(l, lowerer_add_buffer(l, operation, kind, layout));
}

static int add_write(Lowerer *l, int operation, int target)
{
    int effect = lowerer_add_buffer(l, operation, LAYOUT_NONE, NULL);
    vec_push(&lowerer_buffer(l, effect)->mutates, target);
    return effect;
}

int extern_overwrite(Lowerer *l, const char *callee, Lazy **inputs, int count, const char *why)
{
    inputs[0] = lazy_as_input(l, inputs[0], STORED_WRITE_TARGET);
    for (int i = 1; i < count; i++) {
        if (inputs[i])
            inputs[i] = lazy_as_input(l, inputs[i], STORED_CALL_INPUT);
    }
    int target = inputs[0]->backing->buffer;
    buffer_mark_mutated(l, target);
    int operation = extern_add(l, callee, inputs[0]->device, inputs, count);
    add_write(l, operation, target);
    if (why)
        lowerer_operation(l, operation)->why = why;
    return operation;
}

LoweringCall call_copy(Lowerer *l, const LoweringCall *call, LazyValue **arguments)
{
    LazyValue *copies = ARENA_NEW(l->arena, LazyValue, call->count + 1);
    for (int i = 0; i < call->count; i++) {
        copies[i] = call->arguments[i];
        if (copies[i].count)
            copies[i].items =
                arena_copy(l->arena, copies[i].items, sizeof(LazyValue) * (size_t)copies[i].count);
    }
    LoweringCall copy = *call;
    copy.arguments = *arguments = copies;
    return copy;
}

LoweringCall call_with_demand(Lowerer *l, const LoweringCall *call, Demand *demand)
{
    LazyValue *arguments;
    LoweringCall copy = call_copy(l, call, &arguments);
    for (int i = 0; i < call->count; i++) {
        if (arguments[i].tensor)
            arguments[i].tensor = demand(l, call, i, arguments[i]);
        for (int j = 0; j < arguments[i].count; j++) {
            if (arguments[i].items[j].tensor)
                arguments[i].items[j].tensor = demand(l, call, i, arguments[i].items[j]);
        }
    }
    return copy;
}

/* How eager mode has the argument; NULL if that is not known. */
static const Tensor *eager_layout(LazyValue argument)
{
    Datum eager = argument.datum;
    return eager.kind == DATUM_TENSOR && eager.tensor->rank == argument.tensor->sizes.count
               ? eager.tensor
               : NULL;
}

Lazy *demand_eager_order(Lowerer *l, const LoweringCall *call, int place, LazyValue argument)
{
    (void)call, (void)place;
    const Tensor *eager = eager_layout(argument);
    int order[LAZY_RANK_LIMIT];
    if (!eager || eager->rank > LAZY_RANK_LIMIT)
        return argument.tensor;
    stride_order(tensor_stride_list(eager), order);
    return lazy_require_order(l, argument.tensor, order, false, STORED_CALL_STRIDES);
}

Lazy *demand_eager_strides(Lowerer *l, const LoweringCall *call, int place, LazyValue argument)
{
    (void)call, (void)place;
    const Tensor *eager = eager_layout(argument);
    return eager ? lazy_require_strides(l, argument.tensor, tensor_stride_list(eager), false,
                                        STORED_CALL_STRIDES)
                 : argument.tensor;
}

Lazy *demand_contiguous(Lowerer *l, const LoweringCall *call, int place, LazyValue argument)
{
    (void)call, (void)place;
    return lazy_require_contiguous(l, argument.tensor, STORED_CALL_STRIDES);
}

Lazy *demand_unit_stride(Lowerer *l, const LoweringCall *call, int place, LazyValue argument)
{
    (void)call, (void)place;
    Lazy *x = argument.tensor;
    if (lazy_has_layout(x)) {
        const Tensor *layout = lazy_layout(l, x);
        bool has_one = layout->rank == 0;
        for (int i = 0; i < layout->rank; i++)
            has_one |= size_is_one(layout->strides[i]);
        if (has_one)
            return x;
    }
    return lazy_stored_copy(l, x, lazy_is_stored(x) ? STORED_CALL_STRIDES : STORED_CALL_INPUT);
}

/* What the operator's schema says of an argument. */
static AliasEffect effect_on(const Lowerer *l, const LoweringCall *call, int place)
{
    const Operator *op = operator_named(l->graph->context, call->op);
    if (op->overload_count && place < op->overloads[0].parameter_count) {
        const Parameter *parameter = &op->overloads[0].parameters[place];
        return parameter->is_undeclared ? ALIAS_NONE : parameter->alias;
    }
    bool is_in_place = place == 0 && call->op[strlen(call->op) - 1] == '_';
    return is_in_place ? ALIAS_WRITTEN : ALIAS_NONE;
}

/* The arguments in memory, and the buffers among them that the call aliases or overwrites. */
typedef struct {
    LazyList inputs;
    IdList aliased, written;
} Operands;

static void add_operand(Lowerer *l, Operands *operands, Lazy *x, AliasEffect effect)
{
    if (!x)
        return;
    x = lazy_as_input(l, x, STORED_CALL_INPUT);
    vec_push(&operands->inputs, x);
    if (effect != ALIAS_NONE)
        vec_push(&operands->aliased, x->backing->buffer);
    if (effect == ALIAS_WRITTEN)
        vec_push(&operands->written, x->backing->buffer);
}

static Operands gather_operands(Lowerer *l, const LoweringCall *call)
{
    Operands operands = {0};
    for (int i = 0; i < call->count; i++) {
        AliasEffect effect = effect_on(l, call, i);
        add_operand(l, &operands, call->arguments[i].tensor, effect);
        for (int j = 0; j < call->arguments[i].count; j++)
            add_operand(l, &operands, call->arguments[i].items[j].tensor, effect);
    }
    FOR_EACH (input, &operands.inputs)
        lazy_decide_layout(l, *input);
    FOR_EACH (buffer, &operands.written)
        buffer_mark_mutated(l, *buffer);
    return operands;
}

static const Tensor *first_result(const LoweringCall *call)
{
    for (int i = 0; i < call->result_count; i++) {
        const LazyValue *result =
            call->results[i].count ? call->results[i].items : &call->results[i];
        if (result->datum.kind == DATUM_TENSOR)
            return result->datum.tensor;
    }
    return NULL;
}

static void pick(Lowerer *l, int tuple, LazyValue *result, const Tensor *layout)
{
    if (result->datum.kind != DATUM_TENSOR)
        return;
    layout = layout ? layout : result->datum.tensor;
    int operation = lowerer_add_operation(l, OPERATION_PICK, layout->device);
    vec_push(&lowerer_operation(l, operation)->inputs, tuple);
    result->tensor = extern_result(l, operation, LAYOUT_FIXED, layout);
    if (lowerer_buffer(l, tuple)->aliases.count)
        lowerer_add_alias(l, result->tensor->backing->buffer, tuple);
}

int extern_call(Lowerer *l, const LoweringCall *call, const Tensor *const *layouts)
{
    Operands operands = gather_operands(l, call);
    const Tensor *first = first_result(call);
    Device device = operands.inputs.count ? operands.inputs.items[0]->device
                    : first               ? first->device
                                          : DEVICE_CPU;
    int operation = extern_add(l, call->op, device, operands.inputs.items, operands.inputs.count);
    if (first && is_complex(first->dtype))
        classify(lowerer_operation(l, operation), true);

    bool is_single = first && call->result_count == 1 && !call->results[0].count;
    int buffer = is_single
                     ? lowerer_add_buffer(l, operation, LAYOUT_FIXED,
                                          layouts && layouts[0] ? layouts[0] : first)
                     : lowerer_add_buffer(l, operation, first ? LAYOUT_TUPLE : LAYOUT_NONE, NULL);
    lowerer_buffer(l, buffer)->is_allocated_by_call = true;
    FOR_EACH (aliased, &operands.aliased)
        lowerer_add_alias(l, buffer, *aliased);
    FOR_EACH (written, &operands.written)
        add_write(l, operation, *written);
    /* It is in the graph for some reason. */
    lowerer_operation(l, operation)->has_side_effects = !first && !operands.written.count;

    if (is_single)
        call->results[0].tensor = lazy_from_buffer(l, buffer);
    for (int i = 0; !is_single && i < call->result_count; i++) {
        pick(l, buffer, &call->results[i], layouts ? layouts[i] : NULL);
        for (int j = 0; j < call->results[i].count; j++)
            pick(l, buffer, &call->results[i].items[j], NULL);
    }
    vec_free(&operands.inputs);
    vec_free(&operands.aliased);
    vec_free(&operands.written);
    return operation;
}
