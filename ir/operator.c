/* An operator is made the first time its name is seen, from its rows of the table. */
#include "ir/operator.h"

#include "ir/schema.h"

static const char *const kind_names[OP_KIND_COUNT] = {
#define X(kind, name) [kind] = (name),
    OPERATOR_KINDS(X)
#undef X
};

typedef VEC(Overload) OverloadList;

static bool is_aten(const char *name)
{
    return strncmp(name, "aten::", 6) == 0;
}

static void add_rows(Context *context, const char *name, OverloadList *overloads)
{
    if (!strstr(name, "::"))
        return;
    const char *key = is_aten(name) ? name + 6 : name;
    size_t length = strlen(key);
    for (const OpRow *row = operator_table; row < operator_table + operator_table_count; row++) {
        Overload overload;
        if (row->schema[0] == key[0] && strncmp(row->schema, key, length) == 0 &&
            strchr("(.", row->schema[length]) && schema_parse(context, row, &overload))
            vec_push(overloads, overload);
    }
}

static bool makes_a_tensor(const Overload *overload)
{
    return overload->result_count == 1 && overload->results[0].accepts == 1U << TYPE_TENSOR;
}

/* The overload whose result goes into argument `written`: its first, or one more at the end. */
static Overload writing_form(Context *context, Overload overload, int written)
{
    static const Parameter target = {"out", 1U << TYPE_TENSOR, .alias = ALIAS_WRITTEN};
    Parameter *parameters = ARENA_NEW(&context->arena, Parameter, overload.parameter_count + 1);
    memcpy(parameters, overload.parameters, sizeof(Parameter) * (size_t)overload.parameter_count);
    if (written == overload.parameter_count)
        parameters[overload.parameter_count++] = target;
    parameters[written].accepts = target.accepts;
    parameters[written].alias = ALIAS_WRITTEN;
    parameters[written].is_undeclared = false;
    overload.parameters = parameters;
    overload.results = &target;
    overload.written = written;
    return overload;
}

/* add_ is add in place, and __iand__ is __and__. */
static const Operator *find_out_of_place(Context *context, const char *name)
{
    size_t length = strlen(name);
    if (!is_aten(name) || name[length - 1] != '_')
        return NULL;
    if (name[length - 2] != '_')
        return operator_intern(context, name, length - 1);
    if (strncmp(name, "aten::__i", 9) != 0)
        return NULL;
    const Operator *op = operator_named(context, context_printf(context, "aten::__%s", name + 9));
    return op->overload_count ? op : NULL;
}

static uint32_t writing_arities(const Overload *overload)
{
    uint32_t arities = 0;
    for (int i = 0; i < overload->parameter_count; i++) {
        const Parameter *parameter = &overload->parameters[i];
        if (arities || (parameter->alias == ALIAS_WRITTEN && !parameter->is_undeclared))
            arities |= 2U << i;
    }
    return arities;
}

static bool is_updated(const Parameter *parameter)
{
    return parameter->alias == ALIAS_WRITTEN && parameter->is_undeclared;
}

static const Operator *make_operator(Context *context, const char *name)
{
    Operator *op = ARENA_NEW(&context->arena, Operator, 1);
    const char *colons = strstr(name, "::");
    op->name = name;
    op->short_name = colons ? colons + 2 : name;
    for (OpKind kind = OP_OTHER + 1; kind < OP_KIND_COUNT && !op->kind; kind++)
        op->kind = strcmp(kind_names[kind], name) == 0 ? kind : OP_OTHER;

    OverloadList overloads = {0};
    add_rows(context, name, &overloads);
    for (int i = 0, rows = overloads.count; i < rows; i++) {
        Overload plain = overloads.items[i];
        if (makes_a_tensor(&plain) && plain.results[0].alias == ALIAS_NONE)
            vec_push(&overloads, writing_form(context, plain, plain.parameter_count));
    }
    op->out_of_place = find_out_of_place(context, name);
    for (int i = 0; op->out_of_place && i < op->out_of_place->overload_count; i++) {
        Overload plain = op->out_of_place->overloads[i];
        if (makes_a_tensor(&plain) && plain.written < 0 && !(plain.row->flags & OP_NO_IN_PLACE) &&
            plain.parameter_count > 0)
            vec_push(&overloads, writing_form(context, plain, 0));
    }

    FOR_EACH (overload, &overloads) {
        op->flags |= overload->row->flags;
        op->writing_arities |= writing_arities(overload);
        for (int i = 0; i < overload->parameter_count; i++)
            op->writes_undeclared |= is_updated(&overload->parameters[i]);
    }
    op->overload_count = overloads.count;
    op->overloads =
        arena_copy(&context->arena, overloads.items, sizeof(Overload) * overloads.count);
    vec_free(&overloads);
    return op;
}

const Operator *operator_intern(Context *context, const char *name, size_t length)
{
    const MapEntry *entry = map_insert(&context->operators, name, length);
    if (entry->pointer)
        return entry->pointer;
    const Operator *op = make_operator(context, entry->key); /* which may intern others */
    return map_insert(&context->operators, name, length)->pointer = op;
}

const Operator *operator_named(Context *context, const char *name)
{
    return operator_intern(context, name, strlen(name));
}

const Operator *operator_of(Context *context, OpKind kind)
{
    return operator_named(context, kind_names[kind]);
}

static bool kind_fits(uint32_t accepts, const Type *type)
{
    if (!(accepts >> type->kind & 1))
        return false;
    return type->kind != TYPE_OPTIONAL || kind_fits(accepts, type->elements[0]);
}

bool parameter_accepts(const Parameter *parameter, const Type *type)
{
    if (!kind_fits(parameter->accepts, type))
        return false;
    if (type->kind == TYPE_OPTIONAL)
        type = type->elements[0];
    return type->kind != TYPE_LIST || !parameter->element_accepts ||
           kind_fits(parameter->element_accepts, type->elements[0]);
}

static bool overload_fits(const Overload *overload, const Type *const *types, int count)
{
    for (int i = 0; i < overload->parameter_count; i++) {
        const Parameter *parameter = &overload->parameters[i];
        if (i < count ? !parameter_accepts(parameter, types[i]) : !parameter->has_default)
            return false;
    }
    return count <= overload->parameter_count;
}

const Overload *operator_resolve(const Operator *op, const Type *const *types, int count)
{
    const Overload *best = NULL;
    for (const Overload *overload = op->overloads; overload < op->overloads + op->overload_count;
         overload++) {
        if (!overload_fits(overload, types, count))
            continue;
        if (overload->parameter_count == count)
            return overload;
        best = best ? best : overload;
    }
    return best;
}

int overload_find(const Overload *overload, const char *name)
{
    for (int i = 0; i < overload->parameter_count; i++) {
        if (strcmp(overload->parameters[i].name, name) == 0)
            return i;
    }
    return -1;
}

Datum overload_argument(const Overload *overload, const Datum *arguments, const char *name,
                        Datum missing)
{
    int index = overload_find(overload, name);
    for (int i = 0; index < 0 && i < overload->implied_count; i++) {
        if (strcmp(overload->implied[i].name, name) == 0)
            return overload->implied[i].default_value;
    }
    return index < 0 ? missing : arguments[index];
}

/* Where the row leaves a number's kind open, it is Python's. */
static TypeKind number_kind(const Overload *overload, const Type *const *types, int count)
{
    TypeKind kind =
        overload->formula && formula_op_is_bitwise(overload->formula->op) ? TYPE_BOOL : TYPE_INT;
    for (int i = 0; i < count; i++) {
        if (!type_is_number(types[i]) || types[i]->kind == TYPE_SCALAR)
            return TYPE_SCALAR;
        kind = kind == TYPE_BOOL || types[i]->kind == TYPE_FLOAT ? types[i]->kind : kind;
    }
    return kind;
}

const Type *overload_result_type(Context *context, const Overload *overload, int result,
                                 const Type *const *types, int count)
{
    static const TypeKind kinds[] = {TYPE_ANY, TYPE_TENSOR, TYPE_SCALAR, TYPE_BOOL,
                                     TYPE_INT, TYPE_DEVICE, TYPE_STRING};
    const Parameter *declared = &overload->results[result];
    uint32_t accepts = declared->element_accepts ? declared->element_accepts : declared->accepts;
    TypeKind kind = TYPE_ANY;
    for (int i = COUNT_OF(kinds) - 1; i >= 0; i--)
        kind = accepts >> kinds[i] & 1 ? kinds[i] : kind;
    if (kind == TYPE_SCALAR)
        kind = declared->is_float ? TYPE_FLOAT : number_kind(overload, types, count);
    bool is_item = kind == TYPE_ANY && count && types[0]->kind == TYPE_LIST;
    const Type *type = is_item ? types[0]->elements[0] : type_basic(context, kind);
    return declared->element_accepts ? type_list(context, type) : type;
}

bool overload_may_hide_effects(const Overload *overload, const Datum *arguments)
{
    if (!overload->undeclared_if)
        return true;
    Datum applies = formula_evaluate(overload->undeclared_if, arguments);
    return !datum_is_number(applies) || datum_real(applies) != 0;
}

bool overload_updates(const Overload *overload, const Datum *arguments, int index)
{
    return is_updated(&overload->parameters[index]) && arguments[index].kind != DATUM_NONE &&
           overload_may_hide_effects(overload, arguments);
}
