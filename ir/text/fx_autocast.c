/* Autocast regions. A graph keeps the operators that the user wrote, and leaves out the casts that
 * autocast put before them. They are put back as it is read, so that nothing later has a mode. */
#include "ir/text/fx_autocast.h"

#include "ir/text/fx.h"

/* clang-format off */
static const struct {
    const char *device;
    AutocastPolicy policy;
    const char *names;
} policies[] = {
#include "ir/text/fx_autocast.def"
};
/* clang-format on */

AutocastPolicy autocast_policy(const char *device, const char *name)
{
    for (int i = 0; i < COUNT_OF(policies); i++) {
        if (strcmp(policies[i].device, device) == 0 && fx_is_among(name, policies[i].names))
            return policies[i].policy;
    }
    return POLICY_NONE;
}

typedef struct {
    FxReader *reader;
    const char *device;
    Dtype dtype;
    FxTerm beside; /* None, or the tensor that must be a Float for the cast to be made */
} Cast;

const FxAutocast *fx_enter_autocast(FxReader *reader, FxTerm arguments)
{
    const FxAutocast *outer = reader->autocast;
    const FxTerm *items = arguments.items;
    FxAutocast *region = ARENA_NEW(&reader->terms, FxAutocast, 1);
    *region =
        (FxAutocast){outer, "", .is_enabled = arguments.count < 3 || !term_is_false(items[2])};
    if (arguments.count && term_is(items[0], DATUM_STRING))
        region->device = items[0].datum.text;
    region->dtype = device_is_cpu(region->device) ? DTYPE_BFLOAT16 : DTYPE_HALF;
    const FxAutocast *same = outer;
    while (same && strcmp(same->device, region->device) != 0)
        same = same->outer;
    if (arguments.count > 1 && items[1].is_enum && term_is(items[1], DATUM_INT))
        region->dtype = dtype_from_code(items[1].datum.integer.value);
    else if (same)
        region->dtype = same->dtype;
    reader->autocast = region;
    return outer;
}

static const FxAutocast *region_for(const FxReader *reader, const char *device)
{
    const FxAutocast *region = reader->autocast;
    while (region && strcmp(region->device, device) != 0)
        region = region->outer;
    return region && region->is_enabled && region->dtype ? region : NULL;
}

/* Going by what is declared of it. The node decides the rest when it runs. */
static bool may_change(const Cast *cast, FxTerm term)
{
    const TensorType *type = &fx_type(cast->reader, term)->tensor;
    return term_is_tensor(cast->reader, term) &&
           (!type->dtype || (dtype_is_floating(type->dtype) && type->dtype != DTYPE_DOUBLE &&
                             type->dtype != cast->dtype));
}

static FxTerm apply_cast(const Cast *cast, FxTerm term)
{
    FxReader *reader = cast->reader;
    FxTerm result = term;
    if (term_is_sequence(term)) {
        FxTerm *items = ARENA_NEW(&reader->terms, FxTerm, term.count + 1);
        for (int i = 0; i < term.count; i++)
            items[i] = apply_cast(cast, term.items[i]);
        result.items = items;
    } else if (may_change(cast, term) && term.value != cast->beside.value) {
        FxTerm device = term_constant((Datum){DATUM_DEVICE, .text = cast->device});
        result = fx_plain_call(
            reader, "irscope::autocast",
            FX_TUPLE(reader, term, device, term_enum(dtype_code(cast->dtype)), cast->beside),
            type_basic(reader->graph->context, TYPE_TENSOR));
        result.keyword = term.keyword;
    }
    return result;
}

static bool may_be_float(FxReader *reader, FxTerm term)
{
    Dtype dtype = fx_type(reader, term)->tensor.dtype;
    return term_is_tensor(reader, term) && (!dtype || dtype == DTYPE_FLOAT);
}

static void apply_policy(Cast cast, AutocastPolicy policy, FxTerm *arguments, int count)
{
    for (int i = 0; policy != POLICY_WIDEST && i < count; i++)
        arguments[i] = apply_cast(&cast, arguments[i]);
    for (int widest = 0; policy == POLICY_WIDEST && widest < count; widest++) {
        cast.beside = arguments[widest];
        for (int i = 0; may_be_float(cast.reader, cast.beside) && i < count; i++)
            arguments[i] =
                term_is_sequence(arguments[i]) ? arguments[i] : apply_cast(&cast, arguments[i]);
    }
}

/* A word such as pad:reflect is for the calls that have that string among their arguments. */
static bool is_listed(Context *context, const char *names, const Operator *op,
                      const FxTerm *arguments, int count)
{
    bool is_found = fx_is_among(op->short_name, names);
    for (int i = 0; i < count; i++) {
        if (term_is(arguments[i], DATUM_STRING))
            is_found |= fx_is_among(
                context_printf(context, "%s:%s", op->short_name, arguments[i].datum.text), names);
    }
    return is_found;
}

/* Whether two operands share a label that the result lacks. */
static bool equation_contracts(const char *equation)
{
    const char *arrow = equation + strcspn(equation, "-");
    for (const char *label = equation; label < arrow; label++) {
        const char *later = strchr(label, ',');
        if (is_word_character(*label) && later && strchr(later, *label) && !strchr(arrow, *label))
            return true;
    }
    return false;
}

/* A contraction that leaves no dimension is a dot product. */
static bool is_matrix_product(FxReader *reader, const FxTerm *arguments, int count)
{
    if (term_is(arguments[0], DATUM_STRING))
        return equation_contracts(arguments[0].datum.text);
    int summed = count > 2 ? arguments[2].count : 1,
        left = fx_type(reader, arguments[0])->tensor.rank,
        right = fx_type(reader, arguments[1])->tensor.rank;
    return left && right && (left != summed || right != summed);
}

void fx_autocast(FxReader *reader, const Operator *op, const Overload *overload, FxTerm *arguments)
{
    if (!reader->autocast || overload->written >= 0)
        return;
    int count = overload->parameter_count, dtype = overload_find(overload, "dtype");
    bool is_told = dtype >= 0 && !term_is(arguments[dtype], DATUM_NONE);
    for (int i = 0; i < COUNT_OF(policies); i++) {
        const FxAutocast *region = region_for(reader, policies[i].device);
        AutocastPolicy policy = policies[i].policy;
        if (!region || (policy == POLICY_FLOAT_UNLESS_TOLD && is_told) ||
            !is_listed(reader->graph->context, policies[i].names, op, arguments, count) ||
            (policy == POLICY_LOWER_IF_PRODUCT && !is_matrix_product(reader, arguments, count)))
            continue;
        Dtype target = policy < POLICY_FLOAT ? region->dtype : DTYPE_FLOAT;
        apply_policy((Cast){reader, region->device, target, term_none()}, policy, arguments, count);
    }
}
