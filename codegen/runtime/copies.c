/* Sparing a plan its copies. A scatter starts by copying self, and a graph with no writes updates
 * an input by copying a new tensor into it. Wherever nothing could tell, the two sides of such a
 * copy get one slot, and its nest then finds nothing to do.
 *
 * A plan knows which tensors overlap in its calls, which the graph does not: there, any input may
 * be a view of any other. */
#include "codegen/runtime/planner.h"

typedef struct {
    int launch;
    int from, to; /* among its buffers */
    Size bytes;
} Copy;

typedef VEC(Copy) CopyList;

static int slot_of(const LaunchPlan *plan, int launch, int buffer)
{
    return (int)plan->launches.items[launch].buffers[buffer].slot;
}

/* Those between the starts of two storages, where the kernel has no other use for the source, and
 * no earlier one for the target. */
static void find_copies(const Kernel *kernel, int launch, CopyList *copies)
{
    FOR_EACH (nest, &kernel->nests) {
        if (!nest_is_copy(nest))
            continue;
        const Step *load = nest->steps.items, *store = load + 1;
        const KernelBuffer *from = &kernel->buffers.items[load->slot],
                           *to = &kernel->buffers.items[store->slot];
        bool suits = from->storage != to->storage && size_same(from->byte_offset, size_of(0)) &&
                     size_same(to->byte_offset, size_of(0));
        FOR_EACH (other, &kernel->nests) {
            suits = suits && (other == nest || !nest_use(kernel, other, from->storage)) &&
                    (other >= nest || !nest_use(kernel, other, to->storage));
        }
        if (suits)
            vec_push(copies, (Copy){launch, load->slot, store->slot,
                                    size_mul(nest->loops.items[0].extent,
                                             size_of(dtype_size(load->dtype)))});
    }
}

/* The copy must be all of the slot, and the first thing that is done with it. */
static bool makes_slot(const Planner *planner, const Copy *copy, int slot)
{
    return planner->plan->slots.items[slot].first_launch == copy->launch &&
           planner->spans.items[slot].value == copy->bytes.value &&
           size_eq(planner->spans.items[slot], copy->bytes);
}

static void merge_slots(LaunchPlan *plan, int kept, int dropped)
{
    PlanSlot *slot = &plan->slots.items[kept], *other = &plan->slots.items[dropped];
    for (int i = other->first_launch; i <= other->last_launch; i++) {
        const Launch *launch = &plan->launches.items[i];
        for (SlotOffset *buffer = launch->buffers; buffer < launch->buffers + launch->buffer_count;
             buffer++)
            buffer->slot = buffer->slot == dropped ? kept : buffer->slot;
    }
    FOR_EACH (output, &plan->outputs)
        output->slot = output->slot == dropped ? kept : output->slot;
    slot->last_launch = MAX(slot->last_launch, other->last_launch);
    slot->is_result |= other->is_result;
    slot->kind = other->kind == SLOT_OUTPUT ? SLOT_OUTPUT : slot->kind;
    *other = (PlanSlot){SLOT_WORKSPACE, .first_launch = other->first_launch, .last_launch = -1};
}

static void take_over_source(Planner *planner, const Copy *copy)
{
    LaunchPlan *plan = planner->plan;
    int from = slot_of(plan, copy->launch, copy->from), to = slot_of(plan, copy->launch, copy->to);
    const PlanSlot *source = &plan->slots.items[from], *target = &plan->slots.items[to];
    if (from < to && source->kind == SLOT_WORKSPACE && source->last_launch == copy->launch &&
        (target->kind == SLOT_WORKSPACE || target->kind == SLOT_OUTPUT) &&
        makes_slot(planner, copy, to) && planner->spans.items[from].value == copy->bytes.value &&
        size_eq(planner->spans.items[from], copy->bytes))
        merge_slots(plan, from, to);
}

/* Whether any launch from `first` to `last` uses the slot, or with `writes`, writes to it. */
static bool is_touched(const Planner *planner, int slot, int first, int last, bool writes)
{
    for (int launch = first; launch <= last; launch++) {
        const Kernel *kernel = planner->kernels.items[launch];
        for (int i = 0; i < kernel->buffers.count; i++) {
            if (slot_of(planner->plan, launch, i) == slot &&
                (!writes || kernel->buffers.items[i].is_written))
                return true;
        }
    }
    return false;
}

/* If `back` returns the tensor that `out` took, the work between can be done on the original. */
static void work_on_original(Planner *planner, const Copy *out, const Copy *back)
{
    LaunchPlan *plan = planner->plan;
    int original = slot_of(plan, out->launch, out->from),
        spare = slot_of(plan, out->launch, out->to);
    int last = plan->slots.items[spare].last_launch;
    if (original != spare && slot_of(plan, back->launch, back->from) == spare &&
        slot_of(plan, back->launch, back->to) == original &&
        plan->slots.items[spare].kind == SLOT_WORKSPACE &&
        planner->kernels.items[back->launch]->nests.count == 1 &&
        !is_touched(planner, original, out->launch + 1, back->launch - 1, false) &&
        !is_touched(planner, original, back->launch + 1, last, true) &&
        !is_touched(planner, spare, back->launch + 1, last, true) &&
        makes_slot(planner, out, spare) && size_eq(out->bytes, back->bytes))
        merge_slots(plan, original, spare);
}

void planner_spare_copies(Planner *planner)
{
    CopyList copies = {0};
    for (int i = 0; i < planner->kernels.count; i++)
        find_copies(planner->kernels.items[i], i, &copies);
    FOR_EACH (copy, &copies)
        take_over_source(planner, copy);
    const LaunchPlan *plan = planner->plan;
    FOR_EACH (back, &copies) {
        int made = plan->slots.items[slot_of(plan, back->launch, back->from)].first_launch;
        for (const Copy *out = back; out > copies.items && out[-1].launch >= made; out--) {
            if (out[-1].launch < back->launch)
                work_on_original(planner, out - 1, back);
        }
    }
    vec_free(&copies);
}
