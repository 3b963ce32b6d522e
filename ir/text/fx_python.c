/* What Python's functions, methods and operators are in terms of ATen's. */
#include "ir/text/fx.h"

typedef struct {
    const char *python, *aten;
} Rename;

static const char *renamed(const char *name, const Rename *table, int count)
{
    for (int i = 0; i < count; i++) {
        if (fx_is_among(name, table[i].python))
            return table[i].aten;
    }
    return NULL;
}

/* split_copy and its kin: the views, and a copy of each. */
static FxTerm copy_views(FxReader *reader, const char *name, FxTerm arguments)
{
    Context *context = reader->graph->context;
    int length = (int)(strlen(name) - strlen("_copy"));
    FxTerm views =
        fx_operator(reader, context_printf(context, "aten::%.*s", length, name), arguments);
    if (!term_is_sequence(views))
        return fx_operator(reader, context_printf(context, "aten::%s", name), arguments);
    FxTerm *copies = ARENA_NEW(&reader->terms, FxTerm, views.count);
    for (int i = 0; i < views.count; i++)
        copies[i] = FX_ATEN(reader, "clone", views.items[i], term_enum(0));
    return (FxTerm){TERM_LIST, .items = copies, .count = views.count};
}

static FxTerm call_aten(FxReader *reader, const char *name, FxTerm arguments)
{
    static const Rename functions[] = {
        {"concat concatenate", "aten::cat"},
        {"clip", "aten::clamp"},
        {"interpolate", "aten::__interpolate"},
        {"cross_entropy", "aten::cross_entropy_loss"},
        {"logsigmoid", "aten::log_sigmoid"},
        {"normalize", "python::normalize"},
        {"ndimension", "aten::dim"},
        {"nelement sym_numel", "aten::numel"},
        {"sym_stride", "aten::stride"},
        {"sym_storage_offset", "aten::storage_offset"},
        {"sym_is_contiguous", "aten::is_contiguous"},
        {"sym_sum", "aten::sum"},
        {"sym_sqrt _sym_sqrt", "aten::sqrt"},
        {"_unsafe_index", "aten::index"},
        {"sym_max", "prim::max"},
        {"sym_min", "prim::min"},
        {"sym_float", "aten::Float"},
        {"sym_int", "aten::Int"},
        {"sym_not not_", "aten::__not__"},
        {"invert", "aten::bitwise_not"},
        {"_set_grad_enabled", "aten::set_grad_enabled"},
    };
    /* Decompositions pass a number where sub's schema has a tensor. */
    if (strcmp(name, "sub") == 0 && arguments.count == 2 &&
        !term_is_tensor(reader, arguments.items[0]) && term_is_tensor(reader, arguments.items[1]))
        return FX_ATEN(reader, "rsub", arguments.items[1], arguments.items[0]);
    if (fx_is_among(name, "split_copy split_with_sizes_copy unbind_copy"))
        return copy_views(reader, name, arguments);
    const char *known = renamed(name, functions, COUNT_OF(functions));
    return fx_operator(reader,
                       known ? known : context_printf(reader->graph->context, "aten::%s", name),
                       arguments);
}

/* In-place forms start with an i, as they do in the `operator` module. */
FxTerm fx_arithmetic(FxReader *reader, const char *name, FxTerm left, FxTerm right)
{
    static const Rename operators[] = {
        {"truediv", "div"}, {"mod", "remainder"},     {"and_ and", "__and__"}, {"or_ or", "__or__"},
        {"xor", "__xor__"}, {"lshift", "__lshift__"}, {"rshift", "__rshift__"}};
    static const Rename mirrored[] = {{"add", "add"},    {"mul", "mul"},     {"sub", "rsub"},
                                      {"eq", "eq"},      {"ne", "ne"},       {"lt", "gt"},
                                      {"gt", "lt"},      {"le", "ge"},       {"and_", "__and__"},
                                      {"or_", "__or__"}, {"xor", "__xor__"}, {"ge", "le"}};
    Context *context = reader->graph->context;
    bool on_tensor = term_is_tensor(reader, left), in_place = *name == 'i';
    name += in_place;
    if (!on_tensor && term_is_tensor(reader, right)) {
        const char *mirror = renamed(name, mirrored, COUNT_OF(mirrored));
        if (mirror)
            return call_aten(reader, mirror, FX_TUPLE(reader, right, left));
        if (strcmp(name, "truediv") == 0)
            return FX_ATEN(reader, "mul", FX_ATEN(reader, "reciprocal", right), left);
    }
    const char *aten = renamed(name, operators, COUNT_OF(operators));
    if (!aten)
        aten = on_tensor && strcmp(name, "floordiv") == 0 ? "floor_divide" : name;
    if (in_place && on_tensor)
        aten = *aten == '_' ? context_printf(context, "__i%s", aten + 2)
                            : context_printf(context, "%s_", aten);
    return call_aten(reader, aten, FX_TUPLE(reader, left, right));
}

static const Type *module_type(Context *context)
{
    static const char name[] = "__torch__.torch.nn.Module";
    return type_spelled(context, TYPE_NAMED, name, strlen(name), NULL, 0);
}

/* A member of a module is a module until a statement assigns it, or annotates it. */
FxTerm fx_attribute(FxReader *reader, FxTerm object, const char *name)
{
    static const Rename attributes[] = {
        {"T", "aten::numpy_T"},     {"shape", "aten::size"},      {"ndim", "aten::dim"},
        {"dtype", "prim::dtype"},   {"device", "prim::device"},   {"data", "prim::data"},
        {"layout", "prim::layout"}, {"is_cuda", "prim::is_cuda"},
    };
    Context *context = reader->graph->context;
    if (fx_type(reader, object)->kind == TYPE_NAMED) {
        NodeId node = fx_node(reader, "prim::GetAttr", &object.value, 1);
        node_set_attribute(reader->graph, node, "name", literal_string(context, name));
        return fx_output(reader, node, module_type(context));
    }
    if (term_is_sequence(object) && fx_is_among(name, "values indices"))
        return fx_get_item(reader, object, term_int(*name == 'i'));
    const char *op = renamed(name, attributes, COUNT_OF(attributes));
    FxTerm arguments = FX_TUPLE(reader, object);
    FxTerm result = op ? fx_operator(reader, op, arguments) : call_aten(reader, name, arguments);
    result.is_enum = fx_is_among(name, "dtype layout");
    return result;
}

FxTerm fx_method(FxReader *reader, const char *name, FxTerm arguments)
{
    const FxTerm *items = arguments.items;
    if (fx_dtype(name))
        return FX_ATEN(reader, "to", items[0], term_enum(dtype_code(fx_dtype(name))));
    if (strcmp(name, "type") == 0 && arguments.count > 1)
        return call_aten(reader, "to", arguments);
    if (strcmp(name, "where") == 0 && arguments.count == 3)
        return FX_ATEN(reader, "where", items[1], items[0], items[2]);
    if (strcmp(name, "__getitem__") == 0 && arguments.count == 2)
        return fx_get_item(reader, items[0], items[1]);
    return call_aten(reader, name, arguments);
}

/* The parameters of torch.nn.functional, where they are not the operator's. One that the schema
 * calls otherwise has that name after a colon. */
static const char *functional_parameters(const char *name)
{
    static const Rename signatures[] = {
        {"relu relu6 silu mish selu hardswish hardsigmoid", "input inplace"},
        {"elu celu", "input alpha inplace"},
        {"leaky_relu", "input negative_slope inplace"},
        {"hardtanh", "input min_val max_val inplace"},
        {"threshold", "input threshold value inplace"},
        {"dropout alpha_dropout feature_alpha_dropout", "input p training:train inplace"},
        {"softmax log_softmax", "input dim _stacklevel dtype"},
        {"embedding",
         "input:indices weight padding_idx max_norm norm_type scale_grad_by_freq sparse"},
        {"batch_norm", "input running_mean running_var weight bias training momentum eps"},
        {"instance_norm",
         "input running_mean running_var weight bias use_input_stats momentum eps"},
        {"max_pool1d max_pool2d max_pool3d",
         "input kernel_size stride padding dilation ceil_mode return_indices"},
        {"normalize", "input p dim eps out"},
        {"split", "tensor:self split_size_or_sections:split_size dim"},
        {"cross_entropy", "input target weight size_average ignore_index reduce reduction "
                          "label_smoothing"},
        {"nll_loss", "input target weight size_average ignore_index reduce reduction"},
        {"mse_loss l1_loss", "input target size_average reduce reduction"},
    };
    const char *parameters = renamed(name, signatures, COUNT_OF(signatures));
    return parameters ? parameters : "";
}

/* The schema's name for an argument that is passed by `keyword`, or else in that place. */
static const char *schema_keyword(Context *context, const char *parameters, const char *keyword,
                                  int place)
{
    for (size_t length; *parameters; parameters += length + (parameters[length] == ' '), place--) {
        size_t python = strcspn(parameters, ": "),
               start = parameters[python] == ':' ? python + 1 : 0;
        length = strcspn(parameters, " ");
        if (keyword ? strncmp(keyword, parameters, python) == 0 && !keyword[python] : place == 0)
            return context_intern(context, parameters + start, length - start);
    }
    return keyword;
}

static FxTerm call_functional(FxReader *reader, const char *name, FxTerm arguments)
{
    Context *context = reader->graph->context;
    const char *parameters = functional_parameters(name);
    FxTerm *kept = ARENA_NEW(&reader->terms, FxTerm, arguments.count + 1);
    int count = 0;
    for (int i = 0; i < arguments.count; i++) {
        FxTerm item = arguments.items[i];
        item.keyword = schema_keyword(context, parameters, item.keyword, i);
        const char *keyword = item.keyword ? item.keyword : "";
        if (strcmp(keyword, "reduction") == 0 && term_is(item, DATUM_STRING))
            item.datum = datum_int(*item.datum.text == 'n' ? 0 : *item.datum.text == 'm' ? 1 : 2);
        if (strcmp(keyword, "inplace") == 0 && !term_is_false(item))
            name = context_printf(context, "%s_", name);
        else if (!fx_is_among(keyword, "inplace _stacklevel norm_type"))
            kept[count++] = item;
    }
    return call_aten(reader, name, (FxTerm){TERM_TUPLE, .items = kept, .count = count});
}

static FxTerm make_device(FxReader *reader, FxTerm arguments)
{
    const char *name = arguments.items[0].datum.text;
    if (arguments.count > 1 && term_is(arguments.items[1], DATUM_INT))
        name = context_printf(reader->graph->context, "%s:%lld", name,
                              (long long)arguments.items[1].datum.integer.value);
    return term_constant((Datum){DATUM_DEVICE, .text = name});
}

/* Python's own functions, and the constructors that literals are printed with. */
static bool call_builtin(FxReader *reader, const char *name, FxTerm arguments, FxTerm *result)
{
    const FxTerm *items = arguments.items;
    int count = arguments.count;
    bool of_string = count && term_is(items[0], DATUM_STRING);
    if (strcmp(name, "slice") == 0 && count == 3)
        *result = (FxTerm){TERM_SLICE, .items = items, .count = count};
    else if (strcmp(name, "device") == 0 && of_string)
        *result = make_device(reader, arguments);
    else if (strcmp(name, "float") == 0 && of_string)
        *result = term_constant(datum_float(strtod(items[0].datum.text, NULL)));
    else if (fx_is_among(name, "Size tree_unflatten pos") && count)
        *result = items[0];
    else if (strcmp(name, "getattr") == 0 && count == 2 && term_is(items[1], DATUM_STRING))
        *result = fx_attribute(reader, items[0], items[1].datum.text);
    else if (strcmp(name, "round") == 0 && count == 1 && type_is_number(fx_type(reader, items[0])))
        *result = FX_ATEN(reader, "Int", FX_ATEN(reader, "round", items[0]));
    else if (strcmp(name, "getitem") == 0 && count == 2)
        *result = fx_get_item(reader, items[0], items[1]);
    else if (strcmp(name, "setitem") == 0 && count == 3)
        fx_set_item(reader, items[0], items[1], items[2]);
    else if (strcmp(name, "_enter_autocast") == 0)
        fx_enter_autocast(reader, arguments);
    else if (strcmp(name, "_exit_autocast") == 0)
        reader->autocast = reader->autocast ? reader->autocast->outer : NULL;
    else
        return false;
    return true;
}

/* An exported program's module() begins with a call that only checks its inputs' sizes. */
static bool is_input_check(const FxReader *reader, FxTerm callee)
{
    NodeId getter = callee.kind == TERM_VALUE ? value_node(reader->graph, callee.value) : 0;
    const char *name = getter ? node_string_attribute(reader->graph, getter, "name") : NULL;
    return name && strcmp(name, "_guards_fn") == 0;
}

static FxTerm call_module(FxReader *reader, FxTerm module, FxTerm arguments)
{
    Graph *graph = reader->graph;
    FxTerm *items = ARENA_NEW(&reader->terms, FxTerm, arguments.count + 1);
    items[0] = module;
    memcpy(items + 1, arguments.items, sizeof(FxTerm) * (size_t)arguments.count);
    FxTerm result =
        fx_plain_call(reader, "prim::CallMethod",
                      (FxTerm){TERM_TUPLE, .items = items, .count = arguments.count + 1},
                      type_basic(graph->context, TYPE_TENSOR));
    node_set_attribute(graph, value_node(graph, result.value), "name",
                       literal_string(graph->context, "forward"));
    context_note(graph->context, &reader->dump->notes,
                 "the graph calls submodules, and what they do is unknown; torch.export.export "
                 "gives a graph without such calls");
    return result;
}

/* The Tensor overloads of arithmetic also take a number first, and then still give a tensor. */
static FxTerm call_on_number(FxReader *reader, const char *name, FxTerm arguments)
{
    const FxTerm *given = arguments.items;
    if (arguments.count == 2 && term_is_tensor(reader, given[1]))
        return fx_arithmetic(reader, *name == 'd' ? "truediv" : name, given[0], given[1]);
    FxTerm *items = arena_copy(&reader->terms, given, sizeof(FxTerm) * (size_t)arguments.count);
    items[0] = FX_ATEN(reader, "tensor", given[0]);
    return call_aten(reader, name, (FxTerm){TERM_TUPLE, .items = items, .count = arguments.count});
}

/* `path` is what follows torch.ops: aten.add.Tensor. */
static bool call_registered(FxReader *reader, const char *path, FxTerm arguments, FxTerm *result)
{
    Context *context = reader->graph->context;
    int space = (int)strcspn(path, ".");
    const char *rest = path + space + (path[space] == '.');
    const char *name = context_intern(context, rest, strcspn(rest, "."));
    if (starts_with(path, "higher_order.")) {
        HigherOrder outcome = fx_higher_order(reader, name, arguments, result);
        if (outcome != HIGHER_ORDER_UNKNOWN)
            return outcome == HIGHER_ORDER_READ;
        context_note(context, &reader->dump->notes,
                     "the higher-order operator %s is not read, so what it does is unknown", name);
    }
    /* The first only repeats the annotations, and the others only name a span of a profile. */
    if (fx_is_among(name,
                    "_assert_tensor_metadata _record_function_enter_new _record_function_exit"))
        return true;
    if (fx_is_among(
            path,
            "aten.add.Tensor aten.sub.Tensor aten.mul.Tensor aten.div.Tensor aten.div.Tensor_mode") &&
        arguments.count && type_is_number(fx_type(reader, arguments.items[0]))) {
        *result = call_on_number(reader, name, arguments);
        return true;
    }
    *result =
        starts_with(path, "aten.") && *name
            ? call_aten(reader, name, arguments)
            : fx_operator(reader,
                          context_printf(context, "%.*s::%s", space, path, *name ? name : "call"),
                          arguments);
    return true;
}

static bool is_in(const char *path, const char *name, const char *modules)
{
    char module[64] = {0};
    size_t length = name > path ? (size_t)(name - path - 1) : 0;
    memcpy(module, path, MIN(length, sizeof module - 1));
    return fx_is_among(module, modules);
}

bool fx_call(FxReader *reader, FxTerm callee, FxTerm arguments, FxTerm *result)
{
    *result = term_none();
    if (is_input_check(reader, callee))
        return true;
    if (callee.kind != TERM_PATH) {
        *result = call_module(reader, callee, arguments);
        return true;
    }
    Context *context = reader->graph->context;
    const char *path = callee.path, *dot = strrchr(path, '.'), *name = dot ? dot + 1 : path;
    if (starts_with(path, "torch.ops."))
        return call_registered(reader, path + strlen("torch.ops."), arguments, result);
    if (call_builtin(reader, name, arguments, result) || strcmp(name, "_log_api_usage_once") == 0)
        return true;
    if (is_in(path, name, "operator _operator") && arguments.count == 2 && !starts_with(name, "is"))
        *result = fx_arithmetic(reader, name, arguments.items[0], arguments.items[1]);
    else if (is_in(path, name, "torch.nn.functional") ||
             fx_is_among(path, "torch.split torch.functional.split"))
        *result = call_functional(reader, name, arguments);
    else if (is_in(path, name, "torch.Tensor torch._tensor.Tensor") && arguments.count)
        *result = fx_method(reader, name, arguments);
    else if (is_in(path, name, "torch.linalg torch._C._linalg") && !starts_with(name, "linalg_"))
        *result = call_aten(reader, context_printf(context, "linalg_%s", name), arguments);
    else if (is_in(path, name,
                   "torch torch._C torch._C._nn torch._C._linalg torch._C._special torch._C._fft "
                   "torch.functional torch._VF math operator _operator builtins") ||
             fx_is_among(path, "abs len"))
        *result = call_aten(reader, name, arguments);
    else
        *result = fx_operator(reader, context_printf(context, "python::%s", name), arguments);
    return true;
}
