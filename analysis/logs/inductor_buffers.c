/* What each of the wrapper's calls reads and writes, and how large the buffers are. */
#include "analysis/logs/inductor_reader.h"
#include "ir/text/fx.h"
#include "ir/text/size_text.h"

/* Memory passes through few names between two calls. Damaged text may make them go round. */
enum { CHAIN_LIMIT = 16 };

static SchedulerBuffer *buffer_named(InductorGraph *graph, const char *name)
{
    return name ? inductor_add_buffer(graph, name) : NULL;
}

static bool is_filled(InductorGraph *graph, const SchedulerBuffer *buffer)
{
    for (int i = 0; buffer && i < CHAIN_LIMIT; i++, buffer = buffer_named(graph, buffer->whole)) {
        if (buffer->launch || !strstr(buffer->name, "buf")) /* an input comes filled */
            return true;
    }
    return false;
}

/* A kernel's parameters say how it uses them. Failing that: a buffer is written before it is read,
 * so the first call to be given it fills it. */
static BufferUse find_use(InductorGraph *graph, const WrapperCall *call,
                          const WrapperArgument *argument, bool has_result)
{
    int kernel = place_in(&graph->kernel_places, slice_of(call->callee));
    const char *uses = kernel < 0 ? NULL : graph->kernels.items[kernel].uses;
    if (uses && argument->position >= 0 && (size_t)argument->position < strlen(uses) &&
        uses[argument->position] != USE_UNKNOWN)
        return (BufferUse)uses[argument->position];
    return has_result || is_filled(graph, buffer_named(graph, argument->buffer)) ? USE_READ
                                                                                 : USE_WRITE;
}

/* What a kernel finds in a buffer that it overwrites, under the name that this was made with; or
 * NULL. After several renamings, the memory alone may have been wanted. */
static const char *overwritten(InductorGraph *graph, const SchedulerBuffer *buffer, const Map *read)
{
    for (int i = 0; buffer && i < CHAIN_LIMIT; i++, buffer = buffer_named(graph, buffer->reused)) {
        if (is_filled(graph, buffer))
            return i <= 1 || !map_find(read, buffer->name, strlen(buffer->name)) ? buffer->name
                                                                                 : NULL;
    }
    return NULL;
}

static void trace_call(InductorGraph *graph, WrapperCall *call, Map *read)
{
    int count = call->arguments.count;
    bool has_result = false;
    FOR_EACH (argument, &call->arguments)
        has_result |= argument->use == USE_WRITE;
    for (int i = 0; i < count; i++) {
        WrapperArgument *argument = &call->arguments.items[i];
        if (argument->use == USE_UNKNOWN)
            argument->use = find_use(graph, call, argument, has_result);
        if (argument->use != USE_BOTH)
            continue;
        argument->use = USE_WRITE;
        const char *old = overwritten(graph, buffer_named(graph, argument->buffer), read);
        if (old)
            vec_push(&call->arguments, (WrapperArgument){old, -1, USE_READ});
    }
    FOR_EACH (argument, &call->arguments) {
        SchedulerBuffer *buffer = buffer_named(graph, argument->buffer);
        if (argument->use == USE_READ)
            map_insert(read, buffer->name, strlen(buffer->name));
        else if (!buffer->launch)
            buffer->launch = (int)(call - graph->calls.items) + 1;
    }
}

static int compare_calls(const void *left, const void *right)
{
    return ((const WrapperCall *)left)->order - ((const WrapperCall *)right)->order;
}

void inductor_trace_buffers(InductorGraph *graph)
{
    Map read = {0};
    vec_sort(&graph->calls, compare_calls);
    FOR_EACH (call, &graph->calls)
        trace_call(graph, call, &read);
    map_free(&read);
}

static bool find_hint(void *graph, Slice name, Size *size)
{
    for (int step = 0; step < 2; step++) {
        const MapEntry *hint = map_find(&((InductorGraph *)graph)->hints, name.start, name.length);
        name = hint ? slice_of(hint->pointer) : name;
    }
    *size = size_of(text_take_number(&name));
    return !name.length;
}

bool inductor_hinted_size(const InductorGraph *graph, Slice text, Size *size)
{
    return size_parse_with(find_hint, (void *)graph, text, size);
}

static void measure(InductorGraph *graph, LoggedTensor *tensor)
{
    const char *sizes = tensor->dtype ? tensor->sizes : NULL;
    if (!sizes || tensor->bytes > 0)
        return;
    double bytes = dtype_size(tensor->dtype);
    for (Slice item; take_item(&sizes, &item);) {
        char *end = NULL;
        Size size = size_of(strtoll(item.start, &end, 10));
        bool is_number = end > item.start && end + strspn(end, "L") == slice_end(item);
        if (!is_number && !inductor_hinted_size(graph, item, &size))
            return;
        bytes *= (double)size.value;
    }
    tensor->bytes = bytes > 0 && bytes < 1e18 ? bytes : 0;
}

/* Reused memory keeps its size and dtype, and a concatenation's part its dtype. */
static void complete(InductorGraph *graph, SchedulerBuffer *buffer)
{
    LoggedTensor *tensor = &buffer->tensor;
    const SchedulerBuffer *source = buffer;
    for (int i = 0; i < CHAIN_LIMIT && !(tensor->dtype && tensor->sizes); i++) {
        buffer->is_complex |= source->is_complex;
        if (!(source = buffer_named(graph, source->reused ? source->reused : source->whole)))
            break;
        tensor->dtype = tensor->dtype ? tensor->dtype : source->tensor.dtype;
        tensor->sizes = tensor->sizes ? tensor->sizes : source->tensor.sizes;
    }
    if (tensor->dtype)
        buffer->is_complex = dtype_class(tensor->dtype) == CLASS_COMPLEX;
    measure(graph, tensor);
}

/* Before 2.9 the wrapper does not state the dtype of a call's result. */
static void follow_call(InductorGraph *graph, const SchedulerNode *node)
{
    const char *name = node->ops.count ? past_prefix(node->ops.items[0], "aten::") : NULL;
    bool is_complex = false;
    Dtype first = DTYPE_UNKNOWN;
    FOR_EACH (read, &node->reads) {
        is_complex |= buffer_named(graph, read->buffer)->is_complex;
        first = first ? first : buffer_named(graph, read->buffer)->tensor.dtype;
    }
    if (!name)
        return;
    is_complex = fx_is_among(name, "view_as_complex complex polar _fft_r2c") ||
                 (is_complex && !fx_is_among(name, "view_as_real abs angle _fft_c2r view"));
    FOR_EACH (write, &node->writes) {
        SchedulerBuffer *result = buffer_named(graph, write->buffer);
        result->is_complex = is_complex;
        if (!result->tensor.dtype && strcmp(name, "convolution") == 0)
            result->tensor.dtype = first;
    }
}

void inductor_size_buffers(InductorGraph *graph)
{
    FOR_EACH (node, &graph->nodes) {
        FOR_EACH (read, &node->reads)
            complete(graph, buffer_named(graph, read->buffer));
        if (!work_is_generated(node->kind))
            follow_call(graph, node);
        FOR_EACH (write, &node->writes)
            complete(graph, buffer_named(graph, write->buffer));
    }
    FOR_EACH (origin, &graph->origins)
        measure(graph, &origin->result);
}
