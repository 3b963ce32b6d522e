/* Higher-order operators. A wrapper's submodule is read in its place, and control flow becomes the
 * branches and loops that TorchScript has. */
#include "ir/text/fx.h"

typedef struct {
    FxReader *reader;
    const char *name;
    FxTerm all, arguments; /* the second lacks those that are passed by keyword */
    FxTerm *result;
} Region;

static FxTerm item_at(const Region *region, int place)
{
    return region->arguments.items[place];
}

static FxTerm as_sequence(FxReader *reader, FxTerm term)
{
    return term_is_sequence(term) ? term : FX_TUPLE(reader, term);
}

static FxTerm joined(FxReader *reader, FxTerm first, FxTerm second)
{
    FxTerm *items = ARENA_NEW(&reader->terms, FxTerm, first.count + second.count + 1);
    for (int i = 0; i < first.count + second.count; i++)
        items[i] = i < first.count ? first.items[i] : second.items[i - first.count];
    return (FxTerm){TERM_TUPLE, .items = items, .count = first.count + second.count};
}

static FxTerm first_items(FxTerm sequence, int count)
{
    return (FxTerm){TERM_TUPLE, .items = sequence.items, .count = count};
}

static bool refuse_region(const Region *region, const char *why)
{
    return diagnose_at(region->reader->scanner.diagnostic, region->reader->position, "%s: %s",
                       region->name, why);
}

/* Its attribute keeps the name, for the pipelines that leave such a region whole. */
static NodeId add_control(const Region *region, const char *op, FxTerm inputs)
{
    FxReader *reader = region->reader;
    ValueId *values = ARENA_NEW(&reader->terms, ValueId, inputs.count);
    for (int i = 0; i < inputs.count; i++)
        values[i] = fx_value(reader, inputs.items[i]);
    NodeId node = fx_node(reader, op, values, inputs.count);
    node_set_attribute(reader->graph, node, "region",
                       literal_string(reader->graph->context, region->name));
    return node;
}

/* One for each of the models, which may then differ in their sizes. */
static FxTerm add_outputs(FxReader *reader, NodeId node, FxTerm models)
{
    FxTerm *items = ARENA_NEW(&reader->terms, FxTerm, models.count + 1);
    for (int i = 0; i < models.count; i++)
        items[i] = fx_output(reader, node,
                             type_erase(reader->graph->context, fx_type(reader, models.items[i])));
    return (FxTerm){TERM_TUPLE, .items = items, .count = models.count};
}

static void close_block(FxReader *reader, FxTerm results)
{
    Graph *graph = reader->graph;
    for (int i = 0; i < results.count; i++) {
        ValueId result = fx_value(reader, results.items[i]);
        node_add_input(graph, block_tail(graph, reader->block), result);
    }
    reader->block = node_block(graph, block_owner(graph, reader->block));
}

static FxTerm truth_of(FxReader *reader, FxTerm condition)
{
    return fx_type(reader, condition)->kind == TYPE_BOOL ? condition
                                                         : FX_ATEN(reader, "Bool", condition);
}

static bool read_side(FxReader *reader, NodeId branch, FxTerm body, FxTerm operands, FxTerm *result)
{
    reader->block = node_add_block(reader->graph, branch);
    if (!fx_inline(reader, body, operands, result))
        return false;
    close_block(reader, as_sequence(reader, *result));
    return true;
}

static void give_branch_results(const Region *region, NodeId branch, FxTerm model)
{
    FxTerm outputs = add_outputs(region->reader, branch, as_sequence(region->reader, model));
    *region->result = term_is_sequence(model) ? outputs : outputs.items[0];
}

static bool read_cond(const Region *region)
{
    FxReader *reader = region->reader;
    FxTerm yes, no;
    NodeId branch =
        add_control(region, "prim::If", FX_TUPLE(reader, truth_of(reader, item_at(region, 0))));
    if (!read_side(reader, branch, item_at(region, 1), item_at(region, 3), &yes) ||
        !read_side(reader, branch, item_at(region, 2), item_at(region, 3), &no))
        return false;
    if (as_sequence(reader, yes).count != as_sequence(reader, no).count)
        return refuse_region(region, "its branches give different numbers of results");
    give_branch_results(region, branch, yes);
    return true;
}

/* Inductor compiles it apart, so it keeps a block, as a branch that is always taken. */
static bool read_invocation(const Region *region)
{
    FxReader *reader = region->reader;
    FxTerm result, operands = term_after(region->arguments, 2);
    if (operands.count == 1 && term_is_sequence(operands.items[0]))
        operands = operands.items[0];
    NodeId branch =
        add_control(region, "prim::If", FX_TUPLE(reader, term_constant(datum_bool(true))));
    if (!read_side(reader, branch, item_at(region, 0), operands, &result))
        return false;
    reader->block = node_add_block(reader->graph, branch);
    FxTerm models = as_sequence(reader, result), unset = {TERM_TUPLE};
    for (int i = 0; i < models.count; i++)
        unset = joined(reader, unset,
                       add_outputs(reader, fx_node(reader, "prim::Uninitialized", NULL, 0),
                                   FX_TUPLE(reader, models.items[i])));
    close_block(reader, unset);
    give_branch_results(region, branch, result);
    return true;
}

typedef struct {
    NodeId node;
    FxTerm trip, carried; /* as its body has them */
} OpenLoop;

static OpenLoop open_loop(const Region *region, FxTerm trips, FxTerm goes_on, FxTerm carried)
{
    FxReader *reader = region->reader;
    OpenLoop loop = {add_control(region, "prim::Loop",
                                 joined(reader, FX_TUPLE(reader, trips, goes_on), carried))};
    reader->block = node_add_block(reader->graph, loop.node);
    NodeId head = block_head(reader->graph, reader->block);
    loop.trip = fx_output(reader, head, type_basic(reader->graph->context, TYPE_INT));
    loop.carried = add_outputs(reader, head, carried);
    return loop;
}

static FxTerm close_loop(FxReader *reader, OpenLoop loop, FxTerm goes_on, FxTerm carried)
{
    close_block(reader, joined(reader, FX_TUPLE(reader, goes_on), carried));
    return add_outputs(reader, loop.node, loop.carried);
}

static bool read_test(const Region *region, FxTerm carried, FxTerm *goes_on)
{
    FxReader *reader = region->reader;
    if (!fx_inline(reader, item_at(region, 0), joined(reader, carried, item_at(region, 3)),
                   goes_on))
        return false;
    if (term_is_sequence(*goes_on) && goes_on->count != 1)
        return refuse_region(region, "its test does not give one value");
    *goes_on = truth_of(reader, as_sequence(reader, *goes_on).items[0]);
    return true;
}

static bool read_while(const Region *region)
{
    FxReader *reader = region->reader;
    FxTerm goes_on, next;
    if (!read_test(region, item_at(region, 2), &goes_on))
        return false;
    OpenLoop loop = open_loop(region, term_int(INT64_MAX), goes_on, item_at(region, 2));
    if (!fx_inline(reader, item_at(region, 1), joined(reader, loop.carried, item_at(region, 3)),
                   &next))
        return false;
    if ((next = as_sequence(reader, next)).count != loop.carried.count)
        return refuse_region(region, "its body does not give a value for each that it carries");
    if (!read_test(region, next, &goes_on))
        return false;
    *region->result = close_loop(reader, loop, goes_on, next);
    return true;
}

static FxTerm rows_at(FxReader *reader, FxTerm tensors, FxTerm row)
{
    FxTerm *rows = ARENA_NEW(&reader->terms, FxTerm, tensors.count + 1);
    for (int i = 0; i < tensors.count; i++)
        rows[i] = FX_ATEN(reader, "select", tensors.items[i], term_int(0), row);
    return (FxTerm){TERM_TUPLE, .items = rows, .count = tensors.count};
}

/* A loop along the first dimension of `rows`, whose body gives what it carries and then a row of
 * each other result. */
typedef struct {
    FxTerm initial, rows, others;
    bool is_cumulative; /* what it carries is the first row, and then each row of its results */
} Scan;

/* A list that the loop carries, since only its body tells how many there must be. */
static FxTerm add_collector(FxReader *reader, OpenLoop *loop, FxTerm first_items)
{
    Graph *graph = reader->graph;
    const Type *type = type_list(graph->context, type_basic(graph->context, TYPE_TENSOR));
    FxTerm list = fx_plain_call(reader, "prim::ListConstruct", first_items, type);
    node_move_before(graph, value_node(graph, list.value), loop->node);
    node_add_input(graph, loop->node, list.value);
    FxTerm inside = fx_output(reader, block_head(graph, reader->block), type);
    loop->carried = joined(reader, loop->carried, FX_TUPLE(reader, inside));
    return inside;
}

static bool read_along(const Region *region, Scan scan)
{
    FxReader *reader = region->reader;
    FxTerm always = term_constant(datum_bool(true)), given;
    if (!scan.rows.count)
        return refuse_region(region, "it has no tensor to go along");
    FxTerm trips = FX_ATEN(reader, "size", scan.rows.items[0], term_int(0));
    if (scan.is_cumulative)
        trips = FX_ATEN(reader, "sub", trips, term_int(1));
    OpenLoop loop = open_loop(region, trips, always, scan.initial);
    FxTerm row = scan.is_cumulative ? FX_ATEN(reader, "add", loop.trip, term_int(1)) : loop.trip;
    FxTerm operands = joined(reader, loop.carried, rows_at(reader, scan.rows, row));
    if (!fx_inline(reader, item_at(region, 0), joined(reader, operands, scan.others), &given))
        return false;
    int kept = scan.initial.count;
    given = as_sequence(reader, given);
    if (given.count < kept || (scan.is_cumulative && given.count > kept))
        return refuse_region(region, "its body does not give a value for each that it carries");
    FxTerm next = first_items(given, kept),
           made = scan.is_cumulative ? given : term_after(given, kept);
    for (int i = 0; i < made.count; i++) {
        if (!term_is_tensor(reader, made.items[i]))
            continue;
        FxTerm start = scan.is_cumulative ? FX_TUPLE(reader, scan.initial.items[i]) : (FxTerm){0};
        FxTerm list = add_collector(reader, &loop, start);
        fx_plain_call(reader, "aten::append", FX_TUPLE(reader, list, made.items[i]),
                      fx_type(reader, list));
        next = joined(reader, next, FX_TUPLE(reader, list));
    }
    FxTerm last = close_loop(reader, loop, always, next);
    *region->result = first_items(last, scan.is_cumulative ? 0 : kept);
    for (int i = 0, list = kept; i < made.count; i++) {
        FxTerm stacked = term_is_tensor(reader, made.items[i])
                             ? FX_ATEN(reader, "stack", last.items[list++])
                             : term_none();
        *region->result = joined(reader, *region->result, FX_TUPLE(reader, stacked));
    }
    return true;
}

static bool read_map(const Region *region)
{
    return read_along(region, (Scan){.rows = item_at(region, 1), item_at(region, 2)});
}

static bool read_scan(const Region *region)
{
    return read_along(region, (Scan){item_at(region, 1), item_at(region, 2), item_at(region, 3)});
}

static bool read_associative_scan(const Region *region)
{
    FxTerm rows = item_at(region, 1), first = rows_at(region->reader, rows, term_int(0));
    return read_along(region, (Scan){first, rows, item_at(region, 2), .is_cumulative = true});
}

/* The first submodule among its arguments takes those that follow, spread or as a tuple. */
static bool read_wrapped(const Region *region)
{
    int place = 0;
    while (!fx_submodule(region->reader, item_at(region, place)))
        place++;
    FxTerm operands = term_after(region->arguments, place + 1);
    if (operands.count && term_is_sequence(operands.items[0]))
        operands = operands.items[0];
    return fx_inline(region->reader, item_at(region, place), operands, region->result);
}

static bool read_autocast(const Region *region)
{
    const FxAutocast *outer = fx_enter_autocast(region->reader, region->arguments);
    bool ok = read_wrapped(region);
    region->reader->autocast = outer;
    return ok;
}

/* Of the operator at that place, on all that follows it. */
static bool call_inner(const Region *region, int place, FxTerm *result)
{
    return fx_call(region->reader, item_at(region, place), term_after(region->all, place + 1),
                   result);
}

/* Its token only keeps effects in order, as a block does by itself. */
static bool read_effect(const Region *region)
{
    FxTerm result;
    if (!call_inner(region, 1, &result))
        return false;
    *region->result = joined(region->reader, first_items(region->arguments, 1),
                             as_sequence(region->reader, result));
    return true;
}

/* A generator's state is opaque bytes, so ours start with a seed. */
static bool draw_from(const Region *region, FxTerm state, int place, FxTerm *result)
{
    FxReader *reader = region->reader;
    FxTerm bytes = FX_ATEN(reader, "narrow", state, term_int(0), term_int(0), term_int(8));
    FxTerm longs = FX_ATEN(reader, "view", bytes, term_enum(dtype_code(DTYPE_LONG)));
    FxTerm seed = FX_ATEN(reader, "select", longs, term_int(0), term_int(0));
    fx_operator(reader, "prim::reseed", FX_TUPLE(reader, seed));
    bool ok = call_inner(region, place, result);
    fx_operator(reader, "prim::reseed", FX_TUPLE(reader, term_none()));
    result->is_results = true;
    return ok;
}

static bool read_redraw(const Region *region)
{
    return draw_from(region, item_at(region, 0), 1, region->result);
}

static bool read_saved_draw(const Region *region)
{
    enum { STATE_SIZE = 16 };
    FxReader *reader = region->reader;
    FxTerm result,
        state = FX_ATEN(reader, "randint", term_int(UINT8_MAX + 1),
                        FX_TUPLE(reader, term_int(STATE_SIZE)), term_enum(dtype_code(DTYPE_BYTE)));
    if (!draw_from(region, state, 0, &result))
        return false;
    *region->result = FX_TUPLE(reader, state, result);
    return true;
}

/* Whether it is torch.ops.SPACE.NAME.OVERLOAD, and the table has it. */
static bool is_known_operator(FxReader *reader, FxTerm term)
{
    static const char prefix[] = "torch.ops.";
    if (term.kind != TERM_PATH || !starts_with(term.path, prefix))
        return false;
    Context *context = reader->graph->context;
    const char *space = term.path + strlen(prefix), *name = strchr(space, '.');
    return name &&
           operator_named(context, context_printf(context, "%.*s::%.*s", (int)(name - space), space,
                                                  (int)strcspn(name + 1, "."), name + 1))
               ->overload_count;
}

/* Whether the arguments start as a pattern says: M a submodule, O an operator, S a sequence,
 * and . anything. */
static bool fits(const Region *region, const char *pattern)
{
    for (int i = 0; pattern[i]; i++) {
        if (i == region->arguments.count ||
            (pattern[i] == 'M' && !fx_submodule(region->reader, item_at(region, i))) ||
            (pattern[i] == 'O' && !is_known_operator(region->reader, item_at(region, i))) ||
            (pattern[i] == 'S' && !term_is_sequence(item_at(region, i))))
            return false;
    }
    return true;
}

HigherOrder fx_higher_order(FxReader *reader, const char *name, FxTerm arguments, FxTerm *result)
{
    static const struct {
        const char *names, *pattern;
        bool (*read)(const Region *region);
    } readers[] = {
        {"cond", ".MMS", read_cond},
        {"while_loop", "MMSS", read_while},
        {"map_impl", "MSS", read_map},
        {"scan", "MSSS", read_scan},
        {"associative_scan", "MSS", read_associative_scan},
        {"invoke_subgraph", "M.", read_invocation},
        {"with_effects", ".O", read_effect},
        {"run_and_save_rng_state", "O", read_saved_draw},
        {"run_with_rng_state", ".O", read_redraw},
        {"wrap_with_autocast", "....M", read_autocast},
        {"wrap_with_set_grad_enabled dynamo_bypassing_wrapper", ".M", read_wrapped},
        {"wrap hints_wrapper tag_activation_checkpoint wrap_activation_checkpoint strict_mode "
         "run_const_graph invoke_quant",
         "M", read_wrapped},
    };
    Region region = {reader, name, arguments, arguments, result};
    while (region.arguments.count && item_at(&region, region.arguments.count - 1).keyword)
        region.arguments.count--;
    for (int i = 0; i < COUNT_OF(readers); i++) {
        if (!fx_is_among(name, readers[i].names) || !fits(&region, readers[i].pattern))
            continue;
        bool ok = readers[i].read(&region);
        result->is_results = true;
        return ok ? HIGHER_ORDER_READ : HIGHER_ORDER_FAILED;
    }
    return HIGHER_ORDER_UNKNOWN;
}
