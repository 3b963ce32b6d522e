/* Schemas look like this, and may be pasted from PyTorch:
 *
 *     split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]
 *
 * A default is a literal, or a list of them. An int is a fine default for a list, since the rules
 * read a lone int as that many of it. */
#include "ir/schema.h"

#include <ctype.h>

#define BIT(kind) (1U << (kind))
#define NUMBER (BIT(TYPE_INT) | BIT(TYPE_FLOAT) | BIT(TYPE_BOOL) | BIT(TYPE_SCALAR))

static const struct {
    const char *name;
    uint32_t accepts;
    bool is_enum;
} type_words[] = {
    {"Tensor", BIT(TYPE_TENSOR)},
    {"OperandReal", BIT(TYPE_FLOAT)},
    {"Operand", BIT(TYPE_TENSOR) | NUMBER},
    {"ScalarType", BIT(TYPE_INT), true},
    {"Layout", BIT(TYPE_INT), true},
    {"MemoryFormat", BIT(TYPE_INT), true},
    {"Scalar", NUMBER},
    {"SymInt", BIT(TYPE_INT)},
    {"int", BIT(TYPE_INT)},
    {"float", NUMBER},                        /* old releases print 1. as an int */
    {"bool", BIT(TYPE_BOOL) | BIT(TYPE_INT)}, /* and 0.4 had no bool */
    {"str", BIT(TYPE_STRING)},
    {"Device", BIT(TYPE_DEVICE) | BIT(TYPE_STRING)},
    {"Dict", BIT(TYPE_DICT)},
    {"Generator", BIT(TYPE_NAMED)},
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
        parameter->accepts = accept(at, type_words[i].name) ? type_words[i].accepts : 0;
        parameter->is_enum = type_words[i].is_enum;
    }
    for (bool more = parameter->accepts; more;) {
        parse_alias(at, parameter);
        if (accept(at, "?")) {
            parameter->accepts |= BIT(TYPE_NONE) | BIT(TYPE_OPTIONAL);
        } else if (accept(at, "[")) {
            parameter->length = (int)strtol(*at, NULL, 10);
            *at = strchr(*at, ']') + 1;
            parameter->element_accepts = parameter->accepts;
            parameter->accepts = BIT(TYPE_LIST);
        } else {
            return true;
        }
    }
    return false;
}

Datum schema_read_literal(Context *context, const char **at)
{
    const char *start = *at;
    if (islower((unsigned char)*start)) /* a name, as most atoms of a decomposition are */
        return (Datum){0};
    if (accept(at, "None"))
        return datum_none();
    if (accept(at, "True") || accept(at, "False"))
        return datum_bool(*start == 'T');
    if (accept(at, "'") || accept(at, "\"")) {
        *at = strchr(*at, *start) + 1;
        return (Datum){DATUM_STRING,
                       .text = context_intern(context, start + 1, (size_t)(*at - start - 2))};
    }
    if (!isdigit((unsigned char)*start) && *start != '-' && strncmp(start, "INFINITY", 8) != 0)
        return (Datum){0};
    char *end;
    double real = strtod(start, &end);
    *at = end;
    return start + strspn(start, "-0123456789") == end ? datum_int(strtoll(start, NULL, 10))
                                                       : datum_float(real);
}

static Datum parse_default(Context *context, const char **at)
{
    if (!accept(at, "["))
        return schema_read_literal(context, at);
    Datum list = datum_new_list(&context->arena, DATUM_LIST, 0);
    for (Datum item; (item = schema_read_literal(context, at)).kind; accept(at, ", "))
        datum_append(&context->arena, list.list, item);
    return accept(at, "]") ? list : (Datum){0};
}

static bool parse_parameter(Context *context, const char **at, Parameter *parameter)
{
    accept(at, "*, "); /* a node has every argument, by position */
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
    at = row->implied;
    if (at && !(overload->implied = parse_parameters(context, &at, &overload->implied_count)))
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
