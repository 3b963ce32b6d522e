#include "analysis/explain/recompile/recompile_remedies.h"

void variant_free(Variant *variant)
{
    graph_free(variant->graph);
    arena_free(&variant->arena);
    buffer_free(&variant->advice);
    buffer_free(&variant->python);
}

Call variant_copy_call(Variant *variant, const Call *call)
{
    return (Call){call->count, arena_copy(&variant->arena, call->arguments,
                                          sizeof(Datum) * (size_t)call->count)};
}

static Datum *argument_of(Call *call, int index)
{
    return (Datum *)&call->arguments[index];
}

/* The argument becomes a contiguous tensor of its own, which may be changed. */
static Tensor *renew(Variant *variant, Datum *argument, const Size *sizes)
{
    const Tensor *old = argument->tensor;
    Tensor *fresh = tensor_new(&variant->arena, old->dtype, old->rank, sizes ? sizes : old->sizes);
    fresh->device = old->device;
    fresh->requires_grad = old->requires_grad;
    fresh->guessed = old->guessed;
    return argument->tensor = fresh;
}

void variant_set(Variant *variant, Call *call, const RecompileCause *cause, int64_t value)
{
    FOR_EACH (trait, &cause->traits) {
        Datum *argument = argument_of(call, trait->argument);
        if (trait->kind == GUARD_VALUE) {
            *argument =
                argument->kind == DATUM_FLOAT ? datum_float((double)value + 0.5) : datum_int(value);
        } else if (trait_in(*trait, call) >= 0) {
            Size sizes[RANK_LIMIT];
            memcpy(sizes, argument->tensor->sizes, sizeof(Size) * (size_t)argument->tensor->rank);
            sizes[trait->dimension] = size_of(value);
            renew(variant, argument, sizes);
        }
    }
}

/* The calls, copied so that they may be changed. */
#define FOR_EACH_OWN_CALL(call, variant)                                                       \
    for (Call *call = own_calls(variant); call < (variant)->calls + (variant)->job.call_count; \
         call++)

static Call *own_calls(Variant *variant)
{
    if (!variant->calls) {
        variant->calls = ARENA_NEW(&variant->arena, Call, variant->job.call_count);
        for (int i = 0; i < variant->job.call_count; i++)
            variant->calls[i] = variant_copy_call(variant, &variant->job.calls[i]);
        variant->job.calls = variant->calls;
    }
    return variant->calls;
}

static const RecompileCause *find_cause(const RecompileReport *report, GuardKind kind)
{
    FOR_EACH (cause, &report->causes) {
        if (cause->traits.count && cause->traits.items[0].kind == kind)
            return cause;
    }
    return NULL;
}

static const char *name_of(const Variant *variant, const Trait *trait)
{
    return input_python_name(variant->job.input, trait->argument);
}

static Buffer *next_line(Variant *variant)
{
    buffer_puts(&variant->python, variant->python.length ? "\n" : "");
    return &variant->python;
}

static bool advise(Variant *variant, const char *advice)
{
    buffer_printf(&variant->advice, "%s%s", variant->advice.length ? "; " : "", advice);
    return true;
}

static bool change_setting(Variant *variant, const char *key, const char *value, const char *advice)
{
    Diagnostic ignored;
    Settings *settings = &variant->job.pipeline.settings, before = *settings;
    const Setting *setting = setting_find(key, &ignored);
    if (!settings_assign(settings, context_printf(variant->job.input->context, "%s=%s", key, value),
                         &ignored) ||
        setting_equal(setting, &before, settings))
        return false;
    if (setting->python)
        setting_print_python(setting, settings, next_line(variant));
    return advise(variant, advice);
}

static bool runs_under(const Variant *variant, Executor executor)
{
    return settings_executor(&variant->job.pipeline.settings) == executor;
}

static bool fuse_for_any_size(const RecompileReport *report, Variant *variant)
{
    return runs_under(variant, EXECUTOR_PROFILING) &&
           variant->job.pipeline.settings.fuser == FUSER_NNC && report->causes.count &&
           change_setting(variant, "fusion_strategy", "dynamic:12",
                          "fuse for any size from the start");
}

static bool start_dynamic(const RecompileReport *report, Variant *variant)
{
    return runs_under(variant, EXECUTOR_DYNAMO) && report->causes.count &&
           !variant->job.pipeline.settings.mark_dynamic.count &&
           change_setting(variant, "dynamic", "true", "make every size a symbol from the start");
}

static bool stop_duck_sizing(const RecompileReport *report, Variant *variant)
{
    return runs_under(variant, EXECUTOR_DYNAMO) && report->causes.count &&
           variant->job.pipeline.settings.dynamic == YES &&
           change_setting(variant, "duck_sizing", "false", "give equal sizes symbols of their own");
}

static bool mark_dimensions(const RecompileReport *report, Variant *variant)
{
    if (!runs_under(variant, EXECUTOR_DYNAMO) || variant->job.pipeline.settings.mark_dynamic.count)
        return false;
    Buffer marks = {0}, python = {0};
    FOR_EACH (cause, &report->causes) {
        FOR_EACH (trait, &cause->traits) {
            const char *mark = context_printf(variant->job.input->context, "%s:%d,",
                                              name_of(variant, trait), trait->dimension);
            if (trait->kind != GUARD_SIZE || strstr(buffer_text(&marks), mark))
                continue;
            buffer_puts(&marks, mark);
            buffer_printf(&python, "%storch._dynamo.mark_dynamic(%s, %d)",
                          python.length ? "; " : "", name_of(variant, trait), trait->dimension);
        }
    }
    bool applies = change_setting(variant, "mark_dynamic", buffer_text(&marks),
                                  "mark the sizes that change, before the first call");
    if (applies)
        buffer_puts(next_line(variant), buffer_text(&python));
    buffer_free(&marks);
    buffer_free(&python);
    return applies;
}

static bool pad_to_buckets(const RecompileReport *report, Variant *variant)
{
    const RecompileCause *cause = find_cause(report, GUARD_SIZE);
    if (!cause)
        return false;
    const Trait *trait = &cause->traits.items[0];
    FOR_EACH_OWN_CALL (call, variant) {
        int64_t bucket = 2;
        while (bucket < trait_in(*trait, call) && bucket < INT32_MAX)
            bucket *= 2;
        variant_set(variant, call, cause, bucket);
    }
    buffer_puts(
        next_line(variant),
        "gap = lambda n: max(2, 1 << (n - 1).bit_length()) - n\n"
        "pad = lambda t, d: torch.nn.functional.pad(t, (0, 0) * (t.dim() - d - 1) + (0, gap(t.size(d))))\n");
    FOR_EACH (each, &cause->traits)
        buffer_printf(&variant->python, "%s%s = pad(%s, %d)", each == trait ? "" : "; ",
                      name_of(variant, each), name_of(variant, each), each->dimension);
    return advise(variant, context_printf(
                               variant->job.input->context,
                               "pad %s%s to a power of two, if your results can ignore the padding",
                               trait_name(*trait, variant->job.input),
                               cause->traits.count > 1 ? " and its like" : ""));
}

/* Calls `change` on each tensor argument, and has Python call `method` on those that it changed. */
static void change_tensors(Variant *variant, bool (*change)(Variant *, Datum *, int),
                           const char *method)
{
    int count = variant->job.calls[0].count;
    bool *changed = ARENA_NEW(&variant->arena, bool, count);
    FOR_EACH_OWN_CALL (call, variant) {
        for (int i = 0; i < count; i++)
            changed[i] |=
                call->arguments[i].kind == DATUM_TENSOR && change(variant, argument_of(call, i), i);
    }
    Buffer names = {0};
    for (int i = 0; i < count; i++) {
        if (changed[i])
            buffer_printf(&names, "%s%s", names.length ? ", " : "",
                          input_python_name(variant->job.input, i));
    }
    const char *text = buffer_text(&names);
    if (strchr(text, ','))
        buffer_printf(next_line(variant), "%s = [t.%s for t in (%s)]", text, method, text);
    else
        buffer_printf(next_line(variant), "%s = %s.%s", text, text, method);
    buffer_free(&names);
}

static bool make_contiguous(Variant *variant, Datum *argument, int index)
{
    (void)index;
    return !tensor_is_contiguous(argument->tensor) && renew(variant, argument, NULL);
}

static bool copy_contiguously(const RecompileReport *report, Variant *variant)
{
    if (!find_cause(report, GUARD_STRIDE))
        return false;
    change_tensors(variant, make_contiguous, "contiguous()");
    return advise(variant, "pass contiguous tensors");
}

static bool take_first_dtype(Variant *variant, Datum *argument, int index)
{
    Datum first = variant->job.calls[0].arguments[index];
    if (first.kind != DATUM_TENSOR || first.tensor->dtype == argument->tensor->dtype)
        return false;
    argument->tensor = arena_copy(&variant->arena, argument->tensor, sizeof(Tensor));
    argument->tensor->dtype = first.tensor->dtype;
    return true;
}

static bool keep_one_dtype(const RecompileReport *report, Variant *variant)
{
    const RecompileCause *cause = find_cause(report, GUARD_DTYPE);
    int64_t dtype = cause ? trait_in(cause->traits.items[0], &variant->job.calls[0]) : -1;
    if (dtype < 0)
        return false;
    change_tensors(variant, take_first_dtype,
                   context_printf(variant->job.input->context, "to(torch.%s)",
                                  dtype_python_name((Dtype)dtype)));
    return advise(variant, "keep to the first call's dtype");
}

/* Only where every use is an operand of tensor arithmetic does a tensor mean the same. */
static bool takes_tensor_too(const Graph *graph, ValueId value)
{
    FOR_EACH_USE (use, graph, value) {
        const Overload *overload = node_overload(graph, use_user(graph, use));
        if (!overload || overload->row->rule != RULE_POINTWISE ||
            !overload->parameters[use_index(graph, use)].is_operand)
            return false;
    }
    return type_is_number(value_type(graph, value));
}

static bool pass_as_tensor(const RecompileReport *report, Variant *variant)
{
    const RecompileCause *cause = find_cause(report, GUARD_VALUE);
    const Graph *input = variant->job.input;
    if (!cause || !takes_tensor_too(
                      input, block_parameter(input, input->root, cause->traits.items[0].argument)))
        return false;
    const Trait *trait = &cause->traits.items[0];
    variant->job.input = variant->graph = graph_clone(input);
    graph_value(variant->graph, block_parameter(input, input->root, trait->argument))->type =
        type_basic(input->context, TYPE_TENSOR);
    FOR_EACH_OWN_CALL (call, variant) {
        Datum *argument = argument_of(call, trait->argument);
        Dtype dtype = argument->kind == DATUM_FLOAT ? DTYPE_FLOAT
                      : argument->kind == DATUM_INT ? DTYPE_LONG
                                                    : DTYPE_BOOL;
        *argument = datum_tensor(tensor_new(&variant->arena, dtype, 0, NULL));
    }
    buffer_printf(next_line(variant), "%s = torch.tensor(%s)", name_of(variant, trait),
                  name_of(variant, trait));
    return advise(variant, "pass the number as a tensor");
}

Remedy *const remedies[] = {fuse_for_any_size, start_dynamic,     stop_duck_sizing, mark_dimensions,
                            pass_as_tensor,    copy_contiguously, keep_one_dtype,   pad_to_buckets};
const int remedy_count = COUNT_OF(remedies);
