/* The statements of a wrapper in C++: AOTInductor's, or that of cpp_wrapper. A call is given the
 * name that it would have in Python. */
#include "analysis/logs/inductor_reader.h"

/* The operator that the comment above a call ends with, as it would be called; or NULL. */
static const char *commented_callee(InductorReader *reader)
{
    const char *op = reader->code.ops.count ? vec_last(&reader->code.ops) : "";
    const char *name = past_mark(op, "::");
    return name ? context_printf(reader->context, "%.*s.%s", (int)(name - 2 - op), op, name) : NULL;
}

/* A shim's name runs the operator and its overload together: mm_out, sort_stable, mul_Tensor. */
static void read_shim(InductorReader *reader, const char *text)
{
    static const char *const overloads[] = {"_out",    "_stable", "_Tensor",
                                            "_Scalar", "_two",    "_dim"};
    Slice shim = name_at(text), name = shim;
    if (*slice_end(shim) != '(')
        return;
    for (int i = 0; i < COUNT_OF(overloads) && !starts_with(text, "randint_"); i++) {
        const char *overload = slice_find(name, overloads[i]);
        if (overload && strchr("_(", overload[strlen(overloads[i])]))
            name = slice_between(text, overload);
    }
    bool is_copy = slice_is(name, "copy_"), is_collective = starts_with(text, "_c10d_functional_");
    const char *callee = is_copy ? context_string(reader->context, "prims.device_put")
                                 : context_printf(reader->context, "%s.%.*s",
                                                  is_collective ? "_c10d_functional" : "aten",
                                                  SLICE_ARGUMENTS(name));
    WrapperCall *call = wrapper_add_call(reader, callee, slice_end(shim) + 1);
    if (call->arguments.count && (is_copy || slice_find((Slice){text, shim.length + 1}, "_out("))) {
        FOR_EACH (argument, &call->arguments)
            argument->use = argument->position == 0 ? USE_WRITE : argument->use;
    }
}

/* What follows the aoti_torch_ of a function that runs an operator; or NULL. */
static const char *find_shim(const char *text)
{
    static const char *const devices[] = {"cpu_", "cuda_", "xpu_", "mps_"};
    static const char *const everywhere[] = {"index_put_out(", "scatter_out(",
                                             "scatter_reduce_out(", "copy_("};
    static const char *const plumbing[] = {"get_", "set_", "stream_", "guard_", "caching_"};
    for (const char *at = text; (at = past_mark(at, "aoti_torch_"));) {
        size_t device = prefix_length(at, devices, COUNT_OF(devices));
        if (device ? !prefix_length(at + device, plumbing, COUNT_OF(plumbing))
                   : prefix_length(at, everywhere, COUNT_OF(everywhere)) > 0)
            return at + device;
    }
    return NULL;
}

static bool read_kernel_launch(InductorReader *reader, const char *text)
{
    const char *name = past_prefix(text, "launchKernel("), *rest = NULL;
    if (name) {
        name = (rest = past_prefix(name, "kernels.")) ? rest : name;
        wrapper_add_call(reader, keep_slice(reader, name_at(name)), "");
        return true;
    }
    name = (rest = past_prefix(text, "call_")) ? rest : text;
    if (*slice_end(name_at(name)) != '(' ||
        !(rest || starts_with(name, "cpp_") ||
          place_in(&reader->graph->kernel_places, name_at(name)) >= 0))
        return false;
    wrapper_add_call(reader, keep_slice(reader, name_at(name)), slice_end(name_at(name)) + 1);
    return true;
}

/* Before the C shims: at::addmm_out(buf1, ...) and auto buf0 = at::convolution(...). */
static bool read_aten_call(InductorReader *reader, const char *text)
{
    const char *name = past_prefix(text, "at::"), *arguments = NULL;
    if (!name || starts_with(name, "empty") || starts_with(name, "detail::") ||
        starts_with(name, "cuda::") || starts_with(name, "Tensor"))
        return false;
    const char *op = past_prefix(name, "_ops::");
    if (op && (arguments = past_mark(op, "::call(")))
        read_shim(reader, context_printf(reader->context, "%.*s(%.4000s",
                                         SLICE_ARGUMENTS(name_at(op)), arguments));
    else
        read_shim(reader, name);
    return true;
}

static bool read_call(InductorReader *reader, const char *text)
{
    const char *rest = NULL;
    if ((rest = past_mark(text, "aoti_torch_call_dispatcher(\""))) {
        const char *name = past_mark(rest, "::");
        wrapper_add_call(reader,
                         context_printf(reader->context, "%.*s.%.*s",
                                        SLICE_ARGUMENTS(name_at(rest)),
                                        SLICE_ARGUMENTS(name_at(name ? name : ""))),
                         "");
    } else if ((rest = past_mark(text, "aoti_torch_proxy_executor_call_function(")) ||
               (rest = past_mark(text, "PyObject_CallObject("))) {
        const char *callee = commented_callee(reader);
        wrapper_add_call(reader, callee ? callee : context_string(reader->context, "aten.unnamed"),
                         rest);
    } else if ((rest = find_shim(text))) {
        read_shim(reader, rest);
    } else {
        return read_kernel_launch(reader, text) || read_aten_call(reader, text);
    }
    return true;
}

/* The sizes in the first list that the text spells out or names; or NULL. */
static const char *find_sizes(const InductorReader *reader, const char *text)
{
    const char *array = strstr(text, "int_array_");
    const MapEntry *entry =
        array ? map_find(&reader->code.arrays, array, name_at(array).length) : NULL;
    return entry ? entry->pointer : past_mark(text, "{");
}

static void add_result(InductorReader *reader, const char *buffer)
{
    if (reader->graph->calls.count)
        vec_push(&vec_last(&reader->graph->calls).arguments,
                 (WrapperArgument){buffer, -1, USE_WRITE});
}

/* auto NAME = VALUE; */
static void read_declaration(InductorReader *reader, Slice name, const char *value)
{
    const char *buffer = wrapper_buffer(reader, name);
    if (strstr(value, "inputs[") || strstr(value, "constants_->at(")) {
        inductor_add_buffer(reader->graph, keep_slice(reader, name));
        reader->kept += 2;
    } else if (read_call(reader, value)) {
        if (buffer)
            add_result(reader, buffer);
    } else if (!buffer) { /* a view, for the next call */
        if (starts_with(name.start, "tmp_") &&
            (buffer = wrapper_first_buffer(reader, slice_of(value))))
            vec_push(&reader->code.buffers, buffer);
    } else {
        wrapper_share(reader, buffer, value);
        wrapper_describe(reader, buffer, find_sizes(reader, value), value);
    }
}

static void read_tensor_statement(InductorReader *reader, const char *text)
{
    const char *rest = NULL, *buffer = NULL;
    if ((rest = past_mark(text, "aoti_torch_empty_strided"))) {
        wrapper_describe(reader, wrapper_first_buffer(reader, slice_of(rest)),
                         find_sizes(reader, rest), rest);
    } else if ((rest = past_mark(text, "assert_size_stride("))) {
        wrapper_describe(reader, wrapper_buffer(reader, name_at(rest)), find_sizes(reader, rest),
                         rest);
    } else if ((rest = past_mark(text, "aoti_torch_get_data_ptr(")) ||
               (rest = past_mark(text, "aoti_torch_new_tensor_handle(")) ||
               (rest = past_prefix(text, "CUdeviceptr "))) {
        if ((buffer = wrapper_first_buffer(reader, slice_of(rest))))
            vec_push(&reader->code.buffers, buffer);
    } else if (starts_with(slice_end(name_at(text)), " = ") &&
               (buffer = wrapper_buffer(reader, name_at(text)))) {
        add_result(reader, buffer); /* taken from the dispatcher's stack */
    }
}

void wrapper_read_cpp(InductorReader *reader, const char *text)
{
    const char *rest = past_prefix(text, "[[maybe_unused]] ");
    text = rest ? rest : text;
    const char *value = past_mark(text, " = "), *array = strstr(text, " int_array_");
    if ((starts_with(text, "} // ") && strstr(text, "_impl")) ||
        starts_with(text, "} // namespace") || starts_with(text, "return {")) {
        reader->graph->has_whole_wrapper = true;
        reader->code.language = WRAPPER_NONE;
    } else if (value && array && array < value && *value == '{') {
        map_insert(&reader->code.arrays, array + 1, name_at(array + 1).length)->pointer =
            keep_items(reader, value + 1);
    } else if (value && starts_with(text, "output_handles[")) {
        wrapper_add_returned(reader, slice_of(value));
    } else if (value && starts_with(text, "auto")) {
        read_declaration(
            reader, name_at(text + strlen("auto") + strspn(text + strlen("auto"), "& ")), value);
    } else if (!read_call(reader, text)) {
        read_tensor_statement(reader, text);
    }
    if (strstr(text, "// reuse"))
        wrapper_mark_reuse(reader);
}
