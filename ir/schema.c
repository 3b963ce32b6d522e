/* Schemas look like this, with a few of PyTorch's details left out:
 *
 *     split(Tensor(a -> *) self, int[] sizes, int dim=0) -> Tensor(a)[]
 *
 * A default is None, True, False, a number, 'text' or []. An int is a fine default for a list,
 * since the rules read a lone int as that many of it. */
#include "ir/schema.h"

#include <ctype.h>

#define BIT(kind) (1U << (kind))
#define NUMBER (BIT(TYPE_INT) | BIT(TYPE_FLOAT) | BIT(TYPE_BOOL) | BIT(TYPE_SCALAR))

static const struct {
    const char *name;
    uint32_t accepts;
} type_words[] = {
    {"Tensor", BIT(TYPE_TENSOR)},
    {"OperandReal", BIT(TYPE_FLOAT)},
    {"Operand", BIT(TYPE_TENSOR) | NUMBER},
    {"Scalar", NUMBER},
    {"int", BIT(TYPE_INT)},
    {"float", NUMBER},                        /* old releases print 1. as an int */
    {"bool", BIT(TYPE_BOOL) | BIT(TYPE_INT)}, /* and 0.4 had no bool */
    {"str", BIT(TYPE_STRING)},
    {"Device", BIT(TYPE_DEVICE) | BIT(TYPE_STRING)},
    {"Dict", BIT(TYPE_DICT)},
    {"Any", ~0U},
};

static const struct {
    const char *spelling;
    AliasEffect effect;
} alias_marks[] = {{"a)", ALIAS_SHARED},
                   {"a!)", ALIAS_WRITTEN},
                   {"a -> *)", ALIAS_ESCAPES},
                   {"*)", ALIAS_WILDCARD}};

static bool accept(const char **at, const char *token)
{
    size_t length = strlen(token);
    if (strncmp(*at, token, length) != 0)
        return false;
    *at += length;
    return true;
}

static void parse_alias(const char **at, Parameter *parameter)
{
    if (!accept(at, "("))
        return;
    parameter->is_undeclared = accept(at, "~");
    for (int i = 0; !parameter->alias && i < COUNT_OF(alias_marks); i++) {
        if (accept(at, alias_marks[i].spelling))
            parameter->alias = alias_marks[i].effect;
    }
}

static bool parse_type(const char **at, Parameter *parameter)
{
    parameter->is_operand = strncmp(*at, "Operand", 7) == 0;
    parameter->is_float = strncmp(*at, "float", 5) == 0;
    for (int i = 0; !parameter->accepts && i < COUNT_OF(type_words); i++) {
        if (accept(at, type_words[i].name))
            parameter->accepts = type_words[i].accepts;
    }
    for (bool more = parameter->accepts; more;) {
        parse_alias(at, parameter);
        if (accept(at, "?")) {
            parameter->accepts |= BIT(TYPE_NONE) | BIT(TYPE_OPTIONAL);
        } else if (accept(at, "[]")) {
            parameter->element_accepts = parameter->accepts;
            parameter->accepts = BIT(TYPE_LIST);
        } else {
            return true;
        }
    }
    return false;
}

static Datum parse_default(Context *context, const char **at)
{
    if (accept(at, "None"))
        return datum_none();
    if (accept(at, "True"))
        return datum_bool(true);
    if (accept(at, "False"))
        return datum_bool(false);
    if (accept(at, "[]"))
        return datum_new_list(&context->arena, DATUM_LIST, 0);
    const char *start = *at;
    *at += *start == '\'' ? strcspn(start + 1, "'") + 2 : strcspn(start, ",)");
    if (*start == '\'')
        return (Datum){DATUM_STRING,
                       .text = context_intern(context, start + 1, (size_t)(*at - start - 2))};
    bool whole = start + strspn(start, "-0123456789") == *at;
    return whole ? datum_int(strtoll(start, NULL, 10)) : datum_float(strtod(start, NULL));
}

static bool parse_parameter(Context *context, const char **at, Parameter *parameter)
{
    if (!parse_type(at, parameter))
        return false;
    if (!accept(at, " "))
        return true;
    const char *name = *at;
    while (isalnum((unsigned char)**at) || **at == '_')
        ++*at;
    parameter->name = context_intern(context, name, (size_t)(*at - name));
    parameter->has_default = accept(at, "=");
    if (parameter->has_default)
        parameter->default_value = parse_default(context, at);
    return true;
}

/* "(A, B)", "()" or a lone "A". NULL where it is malformed. */
static const Parameter *parse_parameters(Context *context, const char **at, int *count)
{
    Parameter parameters[PARAMETER_LIMIT] = {0};
    bool bracketed = accept(at, "(");
    for (*count = 0; **at != ')' && (*count == 0 || accept(at, ", ")); ++*count) {
        if (*count == PARAMETER_LIMIT - 1 || !parse_parameter(context, at, &parameters[*count]))
            return NULL;
    }
    if (bracketed && !accept(at, ")"))
        return NULL;
    return arena_copy(&context->arena, parameters, sizeof(Parameter) * (size_t)*count);
}

bool schema_parse(Context *context, const OpRow *row, Overload *overload)
{
    const char *at = strchr(row->schema, '(');
    *overload = (Overload){.row = row, .written = -1};
    overload->parameters = parse_parameters(context, &at, &overload->parameter_count);
    if (!overload->parameters || !accept(&at, " -> "))
        return false;
    overload->results = parse_parameters(context, &at, &overload->result_count);
    if (!overload->results || *at)
        return false;

    const char *names[PARAMETER_LIMIT];
    for (int i = 0; i < overload->parameter_count; i++)
        names[i] = overload->parameters[i].name;
    if (row->formula)
        overload->formula =
            formula_parse(&context->arena, row->formula, names, overload->parameter_count);
    if (row->undeclared_if)
        overload->undeclared_if =
            formula_parse(&context->arena, row->undeclared_if, names, overload->parameter_count);
    return (!row->formula || overload->formula) && (!row->undeclared_if || overload->undeclared_if);
}
