#include "analysis/diff/contrast.h"

#include "ir/text/scanner.h"

enum { QUOTE_LIMIT = 60 }; /* bytes of a literal in a message */

/* Unknown and symbolic ones are negative. */
static bool extents_conflict(const int64_t *a, const int64_t *b, int rank)
{
    for (int i = 0; a && b && i < rank; i++) {
        if (a[i] >= 0 && b[i] >= 0 && a[i] != b[i])
            return true;
    }
    return false;
}

static bool tensors_conflict(const TensorType *a, const TensorType *b)
{
    if ((a->dtype && b->dtype && a->dtype != b->dtype) ||
        (a->device && b->device && !device_equal(a->device, b->device)) ||
        (a->requires_grad != MAYBE && b->requires_grad != MAYBE &&
         a->requires_grad != b->requires_grad))
        return true;
    return a->rank != RANK_UNKNOWN && b->rank != RANK_UNKNOWN &&
           (a->rank != b->rank || extents_conflict(a->sizes, b->sizes, a->rank) ||
            extents_conflict(a->strides, b->strides, a->rank));
}

static const char *skip_mangling(const char *at)
{
    static const char mark[] = "___torch_mangle_";
    if (!starts_with(at, mark))
        return at;
    at += strlen(mark);
    at += strspn(at, "0123456789");
    return at + (*at == '.');
}

bool types_alike(const Type *a, const Type *b)
{
    if (a == b || a->kind != b->kind || a->kind == TYPE_TENSOR)
        return a == b;
    for (const char *x = a->text, *y = b->text;; x++, y++) {
        x = skip_mangling(x);
        y = skip_mangling(y);
        if (!*x || *x != *y)
            return *x == *y;
    }
}

bool types_conflict(const Type *a, const Type *b)
{
    if (a == b || a->kind != b->kind || a->element_count != b->element_count)
        return a != b;
    for (int i = 0; i < a->element_count; i++) {
        if (types_conflict(a->elements[i], b->elements[i]))
            return true;
    }
    return a->kind == TYPE_TENSOR ? tensors_conflict(&a->tensor, &b->tensor)
                                  : a->kind == TYPE_NAMED && !types_alike(a, b);
}

const char *contrast_literal(Context *context, const Literal *literal)
{
    if (!literal)
        return "unset";
    int length = (int)strnlen(literal->text, QUOTE_LIMIT);
    while (length && (literal->text[length] & 0xc0) == 0x80)
        length--;
    return context_printf(context, "%.*s%s", length, literal->text,
                          literal->text[length] ? "..." : "");
}

const char *contrast_value(const Graph *graph, ValueId value)
{
    if (!value_is_constant(graph, value))
        return context_printf(graph->context, "%%%s", value_name(graph, value));
    const Node *constant = graph_node(graph, value_node(graph, value));
    return constant->attribute_count
               ? contrast_literal(graph->context, constant->attributes[0].value)
               : "None";
}

const char *contrast_brief(Context *context, const Type *type)
{
    Buffer text = {0};
    type_print_brief(type, &text);
    return context_take(context, &text);
}

const char *contrast_types(Context *context, const Type *old, const Type *new)
{
    const char *was = contrast_brief(context, old), *is = contrast_brief(context, new);
    return context_printf(context, "%s, not %s", was != is ? is : new->text,
                          was != is ? was : old->text);
}
