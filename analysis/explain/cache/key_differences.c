#include "analysis/explain/cache/key_differences.h"

enum { VALUE_SHOWN = 60, LEAD_SHOWN = 24 };

/* In the order in which they are told. */
typedef enum {
    PART_RELEASE, /* with another PyTorch, no other difference matters */
    PART_SETTING,
    PART_INPUT,
    PART_GRAPH,
    PART_DERIVED, /* told only if nothing else differs */
    PART_ROLES,
} PartRole;

/* The first row whose name starts the part's counts. */
static const struct PartMeaning {
    const char *name;
    PartRole role;
    const char *setting; /* if it ends in a dot, the part's index follows */
    const char *message; /* where the values would say nothing */
} meanings[] = {
    {"torch_version", PART_RELEASE, NULL, "PyTorch is another release or build"},
    {"gm", PART_GRAPH, NULL, "the graph is another"},
    {"example_inputs", PART_INPUT},
    {"inductor_config[", PART_SETTING, "torch._inductor.config."},
    {"inductor_config_comms[", PART_SETTING, "torch._inductor.config_comms."},
    {"autograd_config", PART_SETTING, "torch._functorch.config",
     "something in torch._functorch.config is set otherwise"},
    {"cuda_matmul_settings", PART_SETTING,
     "torch.set_float32_matmul_precision or torch.backends.cuda.matmul"},
    {"deterministic_algorithms", PART_SETTING, "torch.use_deterministic_algorithms"},
    {"default_dtype", PART_SETTING, "torch.set_default_dtype"},
    {"default_cuda_device_index", PART_SETTING, "torch.cuda.set_device"},
    {"cpp_runtime_thread_count", PART_SETTING, "torch.set_num_threads or OMP_NUM_THREADS"},
    {"cache_key_tag", PART_SETTING, "torch.compiler.config.cache_key_tag"},
    {"provenance_tracking_level", PART_SETTING, "TORCH_COMPILE_DEBUG or INDUCTOR_PROVENANCE"},
    {"autocast_state", PART_SETTING, "torch.autocast"},
    {"grad_enabled", PART_SETTING, "torch.no_grad"},
    {"fx_kwargs[is_inference]", PART_SETTING, "torch.no_grad or requires_grad"},
    {"fx_kwargs[cudagraphs]", PART_SETTING, "torch.compile's mode"},
    {"var_to_hint_override", PART_SETTING, "the hint_override of a marked size"},
    {"pre_grad_custom_pass", PART_SETTING, NULL, "the custom pre-grad pass has another uuid()"},
    {"post_grad_custom_", PART_SETTING, NULL, "a custom post-grad pass has another uuid()"},
    {"joint_custom_", PART_SETTING, NULL, "a custom joint pass has another uuid()"},
    {"user_defined_triton_source", PART_SETTING, NULL, "a Triton kernel of yours has changed"},
    {"triton_kernel_source_codes", PART_SETTING, NULL, "a Triton kernel of yours has changed"},
    {"system_info[device]", PART_SETTING, "the GPU"},
    {"system_info[version]", PART_SETTING, "the installed Triton and CUDA"},
    {"system_info[hash]", PART_DERIVED},
    {"mm_template_allow_tf32", PART_DERIVED, "torch.set_float32_matmul_precision"},
    {"conv_template_allow_tf32", PART_DERIVED, "torch.backends.cudnn.allow_tf32"},
    {"fx_kwargs[static_input_idxs]", PART_DERIVED, "which inputs are parameters or buffers"},
    {"inputs_to_check", PART_DERIVED, "the alignment of the inputs"},
    {"fx_kwargs[", PART_DERIVED},
    {"aot_config", PART_DERIVED},
    {"", PART_SETTING},
};

static const struct PartMeaning *meaning_of(const char *name)
{
    const struct PartMeaning *meaning = meanings;
    while (strncmp(name, meaning->name, strlen(meaning->name)) != 0)
        meaning++;
    return meaning;
}

/* Two keys list their parts in one order, so the search goes on from the last that it found. */
static const KeyPart *find_part(const KeyParts *parts, const char *name, int *from)
{
    for (int i = 0; i < parts->count; i++) {
        int place = (*from + i) % parts->count;
        if (parts->items[place].name == name) {
            *from = place + 1;
            return &parts->items[place];
        }
    }
    return NULL;
}

int key_count_differences(const KeyParts *before, const KeyParts *after)
{
    int shared = 0, alike = 0, from = 0;
    FOR_EACH (part, after) {
        const KeyPart *old = find_part(before, part->name, &from);
        shared += old != NULL;
        alike += old && old->hash == part->hash;
    }
    return before->count + after->count - shared - alike;
}

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static const char *excerpt(Context *context, const char *text, size_t start)
{
    size_t length = MIN(strcspn(text + start, "\n"), VALUE_SHOWN);
    while (length && is_continuation(text[start + length]))
        length--;
    return context_printf(context, "%s%.*s%s", start ? "..." : "", (int)length, text + start,
                          text[start + length] ? "..." : "");
}

const char *words_contrast(Context *context, const char *before, const char *after)
{
    size_t shared = 0;
    while (before[shared] && before[shared] == after[shared])
        shared++;
    bool is_long = MAX(strlen(before), strlen(after)) > VALUE_SHOWN;
    size_t start = is_long && shared > LEAD_SHOWN ? shared - LEAD_SHOWN : 0;
    while (start && is_continuation(before[start]))
        start--;
    return context_printf(context, "%s, not %s", excerpt(context, after, start),
                          excerpt(context, before, start));
}

/* Takes `shape=torch.Size([4, 8]), ` off a TensorMetadata's fields. */
static Slice take_field(Slice *fields, Slice *name)
{
    const char *comma = python_find_outside(*fields, ", ");
    Slice value = comma ? slice_between(fields->start, comma) : *fields;
    *fields = slice_between(comma ? comma + 2 : slice_end(*fields), slice_end(*fields));
    *name = value.length ? text_between(value, "", "=") : value;
    value = slice_between(MIN(slice_end(*name) + 1, slice_end(value)), slice_end(value));
    if (text_take(&value, "torch.Size(") && value.length)
        value.length--;
    return value;
}

/* The first field in which they differ: a shape comes before the strides that follow from it. */
static const char *contrast_tensors(Context *context, Slice before, Slice after)
{
    if (!text_take(&before, "TensorMetadata(") || !text_take(&after, "TensorMetadata("))
        return NULL;
    while (before.length && after.length) {
        Slice name;
        const char *old = text_keep(context, take_field(&before, &name));
        const char *new = text_keep(context, take_field(&after, &name));
        if (old && new &&old != new)
            return context_printf(context, "%.*s %s", SLICE_ARGUMENTS(name),
                                  words_contrast(context, old, new));
    }
    return NULL;
}

static const char *describe(Context *context, const KeyDifference *difference,
                            const struct PartMeaning *meaning, const char *index)
{
    const char *before = difference->before, *after = difference->after;
    if (meaning->message)
        return context_string(context, meaning->message);
    bool is_entry = difference->setting && difference->setting != meaning->setting;
    const char *name = is_entry ? difference->setting
                       : meaning->role == PART_INPUT && index
                           ? context_printf(context, "input %s", index)
                           : difference->part;
    const char *field =
        before && after ? contrast_tensors(context, slice_of(before), slice_of(after)) : NULL;
    if (field)
        return context_printf(context, "%s has %s", name, field);
    const char *change =
        !after    ? "is gone"
        : !before ? context_printf(context, "is new, as %s", excerpt(context, after, 0))
        : before == after
            ? "prints alike but hashes otherwise"
            : context_printf(context, "is %s", words_contrast(context, before, after));
    return difference->setting && !is_entry
               ? context_printf(context, "%s %s, which follows %s", name, change, meaning->setting)
               : context_printf(context, "%s %s", name, change);
}

static void add(Context *context, KeyDifferences *by_role, const KeyPart *old, const KeyPart *new)
{
    const char *name = (new ? new : old)->name;
    const struct PartMeaning *meaning = meaning_of(name);
    const char *index = text_keep(context, text_between(slice_of(name), "[", "]"));
    KeyDifference difference = {name, old ? old->value : NULL, new ? new->value : NULL,
                                meaning->setting, .is_graph = meaning->role == PART_GRAPH};
    if (index && meaning->setting && meaning->setting[strlen(meaning->setting) - 1] == '.')
        difference.setting = context_printf(context, "%s%s", meaning->setting, index);
    difference.message = describe(context, &difference, meaning, index);
    vec_push(&by_role[meaning->role], difference);
}

/* Inputs are known by their places alone, which mean nothing once one has come or gone. */
static bool have_shifted(const KeyDifferences *inputs)
{
    FOR_EACH (input, inputs) {
        if (!input->before || !input->after)
            return true;
    }
    return false;
}

KeyDifferences key_differences(Context *context, const KeyParts *before, const KeyParts *after)
{
    KeyDifferences by_role[PART_ROLES] = {0}, told = {0};
    int from = 0;
    FOR_EACH (part, after) {
        const KeyPart *old = find_part(before, part->name, &from);
        if (!old || old->hash != part->hash)
            add(context, by_role, old, part);
    }
    from = 0;
    FOR_EACH (part, before) {
        if (!find_part(after, part->name, &from))
            add(context, by_role, part, NULL);
    }
    for (int role = 0; role < PART_ROLES; role++) {
        bool is_moot = role == PART_INPUT
                           ? by_role[PART_GRAPH].count && have_shifted(&by_role[role])
                           : role == PART_DERIVED && told.count;
        for (int i = 0; !is_moot && i < by_role[role].count; i++) {
            if (role == PART_RELEASE || !by_role[PART_RELEASE].count)
                vec_push(&told, by_role[role].items[i]);
        }
    }
    for (int role = 0; role < PART_ROLES; role++)
        vec_free(&by_role[role]);
    return told;
}
