/* From lazy loops to the body that the scheduler sees. Arithmetic on indices is folded on the way,
 * so that a roll or an arange that is used as an index becomes a plain access. */
#include "analysis/inductor/lower/internal.h"

/* A step is an index for as long as it can be, and is computed only if something needs its value.
 */
typedef struct {
    bool is_index;
    Size index;
    Dtype dtype;
    const Calc *step;
    int load; /* its place among the accesses, counting from 1; or 0 */
} Traced;

typedef struct {
    Lowerer *l;
    SizeList variables; /* the body's, for each of the lazy loops' */
    SizeList sizes;     /* of the body's */
    Map places;         /* in `traced`, by a calc's id */
    VEC(Traced) traced;
    CalcList steps;
    VEC(BodyAccess) accesses;
    int indirect_count;
} Tracer;

static Traced *traced_of(Tracer *tracer, const Calc *calc)
{
    return &tracer->traced.items[map_find(&tracer->places, &calc->id, sizeof calc->id)->number];
}

static const Calc *add_step(Tracer *tracer, Calc step)
{
    step.id = tracer->steps.count;
    vec_push(&tracer->steps, arena_copy(tracer->l->arena, &step, sizeof step));
    return vec_last(&tracer->steps);
}

static const Calc *value_of(Tracer *tracer, const Calc *calc)
{
    Traced *traced = traced_of(tracer, calc);
    if (traced->step)
        return traced->step;
    Size index = index_simplify(traced->index, tracer->sizes);
    Calc step = {CALC_CONSTANT, .name = "constant", traced->dtype, (double)index.value};
    if (index.expr) {
        step = (Calc){CALC_INDEX, .name = "index_expr", traced->dtype, .index = traced->index};
        vec_push(&tracer->accesses, (BodyAccess){ACCESS_VALUE, -1, index});
    }
    traced->step = add_step(tracer, step);
    return traced->step;
}

static Size trace_index(Tracer *tracer, const Calc *calc)
{
    Size *values = ARENA_NEW(tracer->l->arena, Size, calc->operand_count);
    for (int i = 0; i < calc->operand_count; i++)
        values[i] = traced_of(tracer, calc->operands[i])->index;
    return calc_rename_indirects(tracer->l, calc, index_substitute(calc->index, tracer->variables),
                                 values);
}

static bool fold_binary(const char *name, Size a, Size b, bool of_integers, Size *result)
{
    static const struct {
        const char *name;
        SizeOp op;
    } plain[] = {{"add", EXPR_ADD},
                 {"sub", EXPR_SUB},
                 {"mul", EXPR_MUL},
                 {"minimum", EXPR_MIN},
                 {"maximum", EXPR_MAX}};
    for (int i = 0; i < COUNT_OF(plain); i++) {
        if (strcmp(name, plain[i].name) == 0) {
            *result = size_apply(plain[i].op, a, b);
            return true;
        }
    }
    if (!of_integers || size_same(b, size_of(0)))
        return false;
    if (strcmp(name, "floordiv") == 0)
        *result = index_floor_div(a, b);
    else if (strcmp(name, "mod") == 0 ||
             (strcmp(name, "remainder") == 0 && size_known_le(size_of(0), a) &&
              size_known_lt(size_of(0), b)))
        *result = index_modular(a, size_of(1), b);
    else
        return false;
    return true;
}

/* Not an index unless all its operands are, and the algebra has the operation. */
static Traced fold(Tracer *tracer, const Calc *calc)
{
    if (calc->operand_count < 1 || calc->operand_count > 2)
        return (Traced){0};
    Traced a = *traced_of(tracer, calc->operands[0]);
    Traced b = *traced_of(tracer, calc->operands[calc->operand_count - 1]);
    Traced result = {a.is_index && b.is_index, a.index, dtype_promote(a.dtype, b.dtype)};
    if (!result.is_index)
        return result;
    if (calc->operand_count == 2)
        result.is_index = result.dtype != DTYPE_BOOL &&
                          fold_binary(calc->name, a.index, b.index,
                                      dtype_class(result.dtype) == CLASS_INTEGER, &result.index);
    else if (strcmp(calc->name, "to_dtype") == 0)
        result.dtype = calc->dtype;
    else if (strcmp(calc->name, "neg") == 0)
        result.index = size_sub(size_of(0), a.index);
    else if (strcmp(calc->name, "square") == 0)
        result.index = size_mul(a.index, a.index);
    else
        result.is_index = strcmp(calc->name, "abs") == 0 && size_known_le(size_of(0), a.index);
    return result;
}

static const Calc *compute(Tracer *tracer, Calc step)
{
    const Calc **operands = ARENA_NEW(tracer->l->arena, const Calc *, step.operand_count);
    int count = 0;
    for (int i = 0; i < step.operand_count; i++) {
        const Calc *operand = step.operands[i];
        if (operand->kind != CALC_INDIRECT || traced_of(tracer, operand)->step)
            operands[count++] = value_of(tracer, operand);
    }
    step.operands = operands;
    step.operand_count = count;
    return add_step(tracer, step);
}

static Traced trace_indirect(Tracer *tracer, Calc step)
{
    Traced operand = *traced_of(tracer, step.operands[0]);
    if (operand.is_index) {
        bool wraps = size_known_lt(operand.index, size_of(0));
        return (Traced){.index = wraps ? size_add(operand.index, step.index) : operand.index};
    }
    step.variable = index_indirect(tracer->l->scope, tracer->indirect_count++);
    return (Traced){.index = step.variable, .step = compute(tracer, step)};
}

/* Only a reduction of several values has a use for all the items. */
static Traced trace_tuple(Tracer *tracer, const Calc *calc, bool keeps_all)
{
    if (keeps_all && calc->operands[0]->kind != CALC_INDIRECT)
        return (Traced){.step = compute(tracer, *calc)};
    return *traced_of(tracer, calc->operands[calc->operand_count - 1]);
}

static Traced trace_step(Tracer *tracer, const Calc *calc)
{
    Calc step = *calc;
    Traced folded = calc->kind == CALC_OPERATION ? fold(tracer, calc) : (Traced){0};
    if (folded.is_index)
        return folded;
    if (calc->kind == CALC_CONSTANT && dtype_class(calc->dtype) == CLASS_INTEGER &&
        fabs(calc->number) < 1e18)
        return (Traced){true, size_of((int64_t)calc->number), calc->dtype};
    if (calc->kind == CALC_INDEX)
        return (Traced){true, trace_index(tracer, calc), calc->dtype};
    if (calc->kind == CALC_INDIRECT)
        return trace_indirect(tracer, step);
    if (calc->kind == CALC_LOAD) {
        step.index = trace_index(tracer, calc);
        vec_push(&tracer->accesses, (BodyAccess){ACCESS_LOAD, calc->buffer,
                                                 index_simplify(step.index, tracer->sizes)});
    } else if (calc->kind == CALC_SEARCH) {
        vec_push(&tracer->accesses, (BodyAccess){ACCESS_SEARCH, calc->buffer});
    }
    int load = calc->kind == CALC_LOAD ? tracer->accesses.count : 0;
    return (Traced){.step = compute(tracer, step), .load = load};
}

/* Each time that a gather is spelled, its indices get new variables, and so it is a new access. */
static void respell_gather(Tracer *tracer, int load, int times)
{
    enum { RESPELLING_LIMIT = 16 };
    BodyAccess access = tracer->accesses.items[load];
    int count = tracer->indirect_count;
    Size *fresh = ARENA_NEW(tracer->l->arena, Size, count);
    Size index = access.index;
    times = MIN(times, RESPELLING_LIMIT);
    access.repeats = tracer->accesses.items[load].repeats = (access.repeats + 1) / times - 1;
    for (int time = 1; time < times; time++) {
        for (int i = 0; i < count; i++)
            fresh[i] = index_indirect(tracer->l->scope, time * count + i);
        access.index = index_substitute_indirect(index, (SizeList){fresh, count});
        vec_push(&tracer->accesses, access);
    }
}

/* Inductor's body has no common subexpressions: an operand is loaded anew for each use of it. Only
 * indirect indices, and what a tuple has worked out beforehand, are shared. */
static void count_repeats(Tracer *tracer, const CalcList *calcs)
{
    enum { REPEAT_LIMIT = 1 << 24 };
    typedef struct {
        int32_t own, shared;
        int32_t gathers; /* of an indirect index: how often it is worked out */
    } Uses;
    Uses *uses = NEW(Uses, calcs->count);
    for (int place = calcs->count - 1; place >= 0; place--) {
        const Calc *calc = calcs->items[place];
        int32_t times = MAX(MAX(uses[place].own, uses[place].shared), 1);
        int load = tracer->traced.items[place].load, gathers = 1;
        if (load)
            tracer->accesses.items[load - 1].repeats = times - 1;
        for (int i = 0; i < calc->operand_count; i++) {
            Uses *operand = &uses[traced_of(tracer, calc->operands[i]) - tracer->traced.items];
            if (calc->operands[i]->kind == CALC_INDIRECT && calc->kind == CALC_TUPLE)
                operand->gathers = MAX(operand->gathers, times);
            else if (calc->operands[i]->kind == CALC_INDIRECT && load)
                gathers = MAX(gathers, MIN(operand->gathers, times));
            if (calc->operands[i]->kind == CALC_INDIRECT ||
                (calc->kind == CALC_TUPLE && (!i || i < calc->operand_count - 1)))
                operand->shared = MAX(operand->shared, times);
            else
                operand->own = MIN(operand->own + times, REPEAT_LIMIT);
        }
        if (gathers > 1 && index_is_indirect(tracer->accesses.items[load - 1].index))
            respell_gather(tracer, load - 1, gathers);
    }
    free(uses);
}

LoweredLoops loops_trace(Lowerer *l, const LazyLoops *loops, int buffer, Size index)
{
    SizeList ranges = size_list_join(l->scope, loops->ranges, loops->reduction_ranges);
    int count = 0;
    Tracer tracer = {l, index_variables_squeezed(l->scope, ranges, &count)};
    tracer.sizes = body_new(l->scope, loops->ranges, loops->reduction_ranges, NULL, 0).sizes;

    /* A scatter's place may itself be loaded, and is worked out first. */
    const Calc *place = calc_resolve(l, calc_index(l, index, DTYPE_LONG));
    const Calc *body = calc_resolve(l, loops->body);
    CalcList calcs = {0};
    calc_list_steps(l, calc_tuple(l, (const Calc *[]){place, body}, 2), &calcs);
    calcs.count--;
    FOR_EACH (item, &calcs) {
        const Calc *calc = *item;
        Traced traced = calc->kind == CALC_TUPLE
                            ? trace_tuple(&tracer, calc, calc == body && loops->reduction)
                            : trace_step(&tracer, calc);
        map_insert(&tracer.places, &calc->id, sizeof calc->id)->number = tracer.traced.count;
        vec_push(&tracer.traced, traced);
    }
    count_repeats(&tracer, &calcs);
    const Calc *value = value_of(&tracer, body);
    if (value != vec_last(&tracer.steps))
        compute(&tracer, (Calc){CALC_TUPLE, .name = "tuple", .operands = &body, 1});
    Size stored = index_simplify(traced_of(&tracer, place)->index, tracer.sizes);
    vec_push(&tracer.accesses, (BodyAccess){ACCESS_STORE, buffer, stored, loops->mode});

    LoweredLoops lowered = {
        loops->ranges,
        loops->reduction_ranges,
        body_new(l->scope, loops->ranges, loops->reduction_ranges, tracer.accesses.items,
                 tracer.accesses.count),
        arena_copy(l->arena, tracer.steps.items, sizeof(const Calc *) * (size_t)tracer.steps.count),
        tracer.steps.count,
    };
    map_free(&tracer.places);
    vec_free(&tracer.traced);
    vec_free(&tracer.steps);
    vec_free(&tracer.accesses);
    vec_free(&calcs);
    return lowered;
}

bool lowered_loops_have(const LoweredLoops *loops, const char *name)
{
    for (int i = 0; i < loops->step_count; i++) {
        if (strcmp(loops->steps[i]->name, name) == 0)
            return true;
    }
    return false;
}
