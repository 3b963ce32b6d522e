/* Decides what a kernel keeps in memory, and which nest or routine puts it there.
 *
 * The results are stored, and so is whatever a routine takes or gives. Results of one shape share
 * a nest. If reductions get in each other's way there, lowering starts again and stores the result
 * of each, so that any run of operators with lowerings has a kernel. */
#include "codegen/cuda/grid.h"
#include "codegen/lower/passes.h"

/* A part of a tensor in memory is written into a copy, since a plan may then spare the copying. */
static WholeLowering *find_whole(const Lowering *lowering, const Maker *maker)
{
    static WholeLowering *const lowerings[LOWER_COUNT] = {
#define X(name, work, function)
#define WHOLE(name, work, function) [LOWER_##name] = (function),
#include "ir/operator_lowerings.def"
#undef X
    };
    LoweringKind kind = maker->member->overload->row->lowering;
    if (kind == LOWER_UPSAMPLE && member_int(maker->member, "antialias", false))
        return lower_antialiased;
    return kind == LOWER_SCATTER_PART && maker->is_result &&
                   !lower_maker(lowering, maker->member->arguments[0].tensor)
               ? lower_part_of_copy
               : lowerings[kind];
}

static bool is_routine(Lowering *lowering, const Maker *maker)
{
    return lower_routine(lowering, maker->member, NULL);
}

/* What comes after it reads its results from memory. */
static bool stores_itself(Lowering *lowering, const Maker *maker)
{
    return find_whole(lowering, maker) || is_routine(lowering, maker);
}

static bool reduces(const Maker *maker)
{
    return overload_work(maker->member->overload) == WORK_REDUCTION;
}

/* A layer norm's statistics are stored on the way through its rows. */
static bool shares_nest(const Lowering *lowering, const Maker *first, const Maker *other)
{
    const Member *member = other->member;
    return tensor_same_sizes(maker_tensor(first), maker_tensor(other)) ||
           (member->overload->row->lowering == LOWER_LAYER_NORM && !lowering->options.is_for_gpu &&
            !is_empty(maker_tensor(first)) &&
            tensor_same_sizes(maker_tensor(first), member->results[0].tensor));
}

static void store_maker(Lowering *lowering, Maker *first)
{
    Kernel *kernel = lowering->kernel;
    MakerList makers = {0};
    const Maker *end = lowering->makers + lowering->maker_count;
    WholeLowering *whole = find_whole(lowering, first);
    vec_push(&makers, first);
    lowering->maker = first;
    bool calls = !whole && is_routine(lowering, first);
    for (Maker *other = first + 1;
         (whole || calls) && other < end && other->member == first->member; other++)
        vec_push(&makers, other);
    if (whole) {
        whole(lowering, first->member);
    } else if (calls) {
        vec_push(&kernel->nests, (Nest){0});
        if (lower_routine(lowering, first->member, &vec_last(&kernel->nests)))
            makers.items[0] = epilogue_activate(lowering, first, vec_last(&kernel->nests).routine);
    } else {
        for (Maker *other = first + 1; other < end && !stores_itself(lowering, other); other++) {
            if ((lowering->stores_rows && reduces(other) && other->member != first->member) ||
                lower_wants_statistics(lowering, other))
                break;
            if (other->is_wanted && !other->is_stored &&
                (!lowering->keeps_apart || other->member == first->member) &&
                shares_nest(lowering, first, other))
                vec_push(&makers, other);
        }
        lower_nests(lowering, &makers);
    }
    FOR_EACH (maker, &makers) {
        (*maker)->is_stored = true;
        if ((*maker)->member->overload->written < 0)
            vec_push(&kernel->made, maker_tensor(*maker));
    }
    vec_free(&makers);
}

/* On a GPU: a sum that reads all of the maker's tensor, and so can store that too, in the same
 * launch. Or NULL, also if other work of that size would share the maker's own nest. */
static Maker *find_passer(Lowering *lowering, const Maker *stored)
{
    const Tensor *tensor = maker_tensor(stored);
    Maker *passer = NULL;
    if (!lowering->options.is_for_gpu || lowering->keeps_apart || is_empty(tensor) ||
        stores_itself(lowering, stored))
        return NULL;
    for (Maker *maker = lowering->makers; maker < lowering->makers + lowering->maker_count;
         maker++) {
        const Overload *overload = maker->member->overload;
        if (overload->written >= 0 ||
            (maker <= stored && !maker->is_stored && overload_work(overload) > WORK_MOVE))
            return NULL;
        if (maker <= stored || !maker->is_wanted || maker->is_stored)
            continue;
        const Tensor *summed =
            overload->row->lowering == LOWER_FOLD ? maker->member->arguments[0].tensor : NULL;
        if (!passer && summed && summed->storage == tensor->storage &&
            tensor_is_contiguous(summed) && size_is(summed->offset, 0) &&
            size_eq(tensor_numel(summed), tensor_numel(tensor)))
            passer = maker;
        else if (tensor_same_sizes(tensor, maker_tensor(maker)))
            return NULL;
    }
    return passer;
}

static void store_wanted(Lowering *lowering, Maker *maker)
{
    Maker *passer = find_passer(lowering, maker);
    lowering->passer = passer;
    store_maker(lowering, passer ? passer : maker);
    lowering->passer = NULL;
    if (passer) {
        maker->is_stored = true;
        vec_push(&lowering->kernel->made, maker_tensor(maker));
    }
}

static void want(Lowering *lowering, Datum datum, bool is_result)
{
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        want(lowering, datum.list->items[i], is_result);
    Maker *maker = datum.kind == DATUM_TENSOR ? lower_maker(lowering, datum.tensor) : NULL;
    if (maker) {
        maker->is_wanted = true;
        maker->is_result |= is_result;
    }
}

/* Whether a result has as many elements in another shape, as a squeezed statistic does. That gets
 * a nest of its own, which would reduce again. On a GPU so does one of the same shape, and there it
 * matters only if there are other results. */
static bool has_reshaped_result(const Lowering *lowering, const Tensor *reduced)
{
    int alike = 0, reshaped = 0, others = 0;
    for (const Maker *maker = lowering->makers; maker < lowering->makers + lowering->maker_count;
         maker++) {
        const Tensor *result = maker_tensor(maker);
        if (maker->is_result)
            ++*(!size_same(tensor_numel(result), tensor_numel(reduced)) ? &others
                : result->rank != reduced->rank                         ? &reshaped
                                                                        : &alike);
    }
    if (!lowering->options.is_for_gpu)
        return reshaped;
    return (alike && others) || (reshaped && alike + reshaped + others > 1);
}

/* The maker of what the first reduction takes, or NULL. */
static Maker *find_rows(const Lowering *lowering)
{
    for (int i = 0; i < lowering->maker_count; i++) {
        if (reduces(&lowering->makers[i]))
            return lower_maker(lowering, lowering->makers[i].member->arguments[0].tensor);
    }
    return NULL;
}

static void choose_stored(Lowering *lowering)
{
    for (int i = 0; i < lowering->ops->result_count; i++)
        want(lowering, lowering->ops->results[i], true);
    if (lowering->stores_rows)
        find_rows(lowering)->is_wanted = true;
    for (Maker *maker = lowering->makers; maker < lowering->makers + lowering->maker_count;
         maker++) {
        const Overload *overload = maker->member->overload;
        bool calls = is_routine(lowering, maker);
        maker->is_wanted |= calls || find_whole(lowering, maker) || overload->written >= 0 ||
                            (lowering->keeps_apart && overload_work(overload) >= WORK_REDUCTION);
        maker->is_wanted |= overload->row->rule == RULE_REDUCE &&
                            has_reshaped_result(lowering, maker_tensor(maker));
        bool reads_memory = calls || (lowering->keeps_apart && overload->written >= 0);
        for (int i = 0; reads_memory && i < overload->parameter_count; i++)
            want(lowering, maker->member->arguments[i], false);
    }
}

static bool is_computable(Datum datum)
{
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++) {
        if (!is_computable(datum.list->items[i]))
            return false;
    }
    return datum.kind == DATUM_TENSOR ? element_is_supported(datum.tensor->dtype)
                                      : datum.kind != DATUM_UNKNOWN;
}

/* In a group, only a pointwise write that nothing but other such writes follows. */
static bool is_last_write(const KernelOps *ops, const Member *member)
{
    const Member *end = ops->members + ops->member_count;
    while (member < end && member->overload->written == 0 &&
           overload_work(member->overload) == WORK_POINTWISE)
        member++;
    return member == end;
}

static void add_makers(Lowering *lowering, const Member *member)
{
    const Overload *overload = member->overload;
    if (overload_work(overload) == WORK_NONE)
        lower_refuse(lowering, member, "has no loop form");
    if (overload->written >= 0 &&
        (!overload_works_in_place(overload) ||
         (lowering->ops->member_count > 1 && !is_last_write(lowering->ops, member))))
        lower_refuse(lowering, member, "writes to an argument");
    for (int i = 0; i < overload->parameter_count; i++) {
        if (!is_computable(member->arguments[i]))
            lower_refuse(lowering, member,
                         "has an argument that is unknown, or of a dtype that kernels lack");
    }
    for (int i = 0; i < member->result_count && !lowering->is_refused; i++) {
        Datum result = member->results[i];
        if (result.kind != DATUM_TENSOR || !is_computable(result)) {
            lower_refuse(lowering, member, "gives something that kernels cannot");
            return;
        }
        Maker *maker = &lowering->makers[lowering->maker_count++];
        *maker = (Maker){member, i};
        if (overload->written < 0)
            map_insert(&lowering->makers_by_storage, &result.tensor->storage, sizeof(Storage *))
                ->pointer = maker;
    }
}

/* Whether several sweeps of a nest each collect their elements one by one. A nest that only stores
 * those could tile, cut or split its loops, and would at worst collect them once. */
static bool gathers_rows_again(const Kernel *kernel)
{
    FOR_EACH (nest, &kernel->nests) {
        int first = 0;
        FOR_EACH (step, &nest->steps) {
            if (step->kind != STEP_LOAD || !step->sweep || !step_is_scattered(nest, step))
                continue;
            if (first && first != step->sweep)
                return true;
            first = step->sweep;
        }
    }
    return false;
}

static void check_overwrites(Lowering *lowering)
{
    if (!lower_is_abandoned(lowering) && !lowering->keeps_apart)
        lowering->is_tangled = !lower_overwrites_safely(lowering);
}

static void rearrange_nests(Lowering *lowering)
{
    pass_band(lowering);
    pass_share(lowering);
    pass_hoist(lowering);
    pass_clear_way(lowering->kernel);
    epilogue_attach(lowering);
    check_overwrites(lowering); /* again, as an epilogue runs while its routine still reads */
    pass_join_pieces(lowering->kernel);
}

/* True if it would be better done again, with `stores_rows`. */
static bool lower_ops(Lowering *lowering)
{
    const KernelOps *ops = lowering->ops;
    size_t result_count = 0;
    for (int i = 0; i < ops->member_count; i++)
        result_count += (size_t)ops->members[i].result_count;
    *lowering->kernel = (Kernel){.node = ops->node, .is_for_gpu = lowering->options.is_for_gpu};
    lowering->makers = ARENA_NEW(&lowering->kernel->arena, Maker, result_count);
    for (int i = 0; i < ops->member_count; i++)
        add_makers(lowering, &ops->members[i]);
    if (!lowering->is_refused)
        choose_stored(lowering);
    for (int i = 0; i < lowering->maker_count && !lower_is_abandoned(lowering); i++) {
        if (lower_wants_statistics(lowering, &lowering->makers[i]))
            lower_statistics(lowering, &lowering->makers[i]);
        if (lowering->makers[i].is_wanted && !lowering->makers[i].is_stored)
            store_wanted(lowering, &lowering->makers[i]);
    }
    check_overwrites(lowering);
    bool is_for_cpu = !lower_is_abandoned(lowering) && !lowering->options.is_for_gpu;
    bool tries_again = is_for_cpu && !lowering->keeps_apart && !lowering->stores_rows &&
                       gathers_rows_again(lowering->kernel) && find_rows(lowering);
    if (is_for_cpu && !tries_again)
        rearrange_nests(lowering);
    else if (!lower_is_abandoned(lowering) && lowering->options.is_for_gpu)
        pass_join_alike(lowering->kernel);
    if (lower_is_abandoned(lowering) || tries_again)
        kernel_free(lowering->kernel);
    map_free(&lowering->makers_by_storage);
    map_free(&lowering->buffers);
    buffer_free(&lowering->key);
    return tries_again;
}

bool kernel_lower(const KernelOps *ops, LowerOptions options, Kernel *kernel, Diagnostic *reason)
{
    Lowering start = {ops, options, kernel, reason}, lowering = start;
    if (lower_ops(&lowering)) {
        lowering = start;
        lowering.stores_rows = true;
        lower_ops(&lowering);
    }
    if (lowering.is_tangled && !lowering.is_refused) {
        lowering = start;
        lowering.keeps_apart = true;
        lower_ops(&lowering);
    }
    if (lowering.is_tangled)
        lower_refuse(&lowering, ops->members, "needs more loops than one nest can have");
    if (!lowering.is_refused && options.is_for_gpu)
        kernel_fit_grid(kernel);
    if (!lowering.is_refused)
        kernel_bind(kernel, options.all_sizes);
    return !lowering.is_refused;
}
