#include "codegen/standalone/inputs.h"

static bool check_form(const Port *port, const IrscopeArray *array, Diagnostic *diagnostic)
{
    if (array->dtype != port->dtype)
        return diagnose(diagnostic, "%s must have the dtype %s, not %s", port->name,
                        array_dtype_name(port->dtype), array_dtype_name(array->dtype));
    if (array->rank != port->rank)
        return diagnose(diagnostic, "%s must have rank %d, not %d", port->name, port->rank,
                        array->rank);
    if (!array->data && array_bytes(array))
        return diagnose(diagnostic, "%s has no data", port->name);
    return (uintptr_t)array->data % MIN(array_width(port->dtype), sizeof(double)) == 0 ||
           diagnose(diagnostic, "%s is not aligned for its dtype", port->name);
}

/* A dimension of -1 stands for the value. */
static bool check_range(const Port *port, int dimension, int64_t number, Diagnostic *diagnostic)
{
    PortRange range = port->ranges[MAX(dimension, 0)];
    if (range.low <= number && number <= range.high)
        return true;
    char which[32] = "";
    if (dimension >= 0)
        (void)snprintf(which, sizeof which, "size %d of ", dimension);
    return diagnose(diagnostic, "%s%s must be %s%lld, not %lld", which, port->name,
                    range.low == range.high ? ""
                    : number < range.low    ? "at least "
                                            : "at most ",
                    (long long)(number < range.low ? range.low : range.high), (long long)number);
}

static bool check_sizes(const Port *port, const IrscopeArray *array, NumberList *numbers,
                        Diagnostic *diagnostic)
{
    if (port->kind == PORT_FIXED)
        return memcmp(array->data, &port->ranges[0].example, array_width(port->dtype)) == 0 ||
               diagnose(diagnostic, "%s must have the value that the library was built for",
                        port->name);
    if (port->kind == PORT_INT) {
        vec_push(numbers, *(const int64_t *)array->data);
        return check_range(port, -1, vec_last(numbers), diagnostic);
    }
    for (int d = 0; d < port->rank; d++) {
        if (!check_range(port, d, array->sizes[d], diagnostic))
            return false;
        vec_push(numbers, array->sizes[d]);
    }
    if (array_bytes(array) == SIZE_MAX)
        return diagnose(diagnostic, "%s is larger than any memory", port->name);
    int first = numbers->count;
    vec_extend(numbers, first + port->rank);
    for (int64_t d = port->rank - 1, stride = 1; d >= 0; stride *= MAX(array->sizes[d], 1), d--)
        numbers->items[first + d] = stride;
    return true;
}

static bool overlap(const IrscopeArray *a, const IrscopeArray *b)
{
    uintptr_t x = (uintptr_t)a->data, y = (uintptr_t)b->data;
    return MAX(x, y) < MIN(x + array_bytes(a), y + array_bytes(b));
}

/* The plans take it that a write to one input changes no other. */
static bool check_overlaps(const Interface *interface, const IrscopeArray *arrays,
                           Diagnostic *diagnostic)
{
    const Port *ports = interface->ports.items;
    for (int i = 0; i < interface->ports.count; i++) {
        bool is_at_risk = ports[i].is_written && ports[i].kind == PORT_TENSOR;
        for (int j = 0; is_at_risk && j < interface->ports.count; j++) {
            if (j != i && overlap(&arrays[i], &arrays[j]))
                return diagnose(diagnostic, "%s is written to, and so may not overlap %s",
                                ports[i].name, ports[j].name);
        }
    }
    return true;
}

IrscopeStatus inputs_check(const Interface *interface, const IrscopeArray *arrays,
                           NumberList *numbers, Diagnostic *diagnostic)
{
    numbers->count = 0;
    for (int i = 0; i < interface->ports.count; i++) {
        if (!check_form(&interface->ports.items[i], &arrays[i], diagnostic))
            return IRSCOPE_BAD_ARGUMENT;
        if (!check_sizes(&interface->ports.items[i], &arrays[i], numbers, diagnostic))
            return IRSCOPE_BAD_SIZE;
    }
    return check_overlaps(interface, arrays, diagnostic) ? IRSCOPE_OK : IRSCOPE_BAD_ARGUMENT;
}

IrscopeStatus inputs_refuse(const Interface *interface, const IrscopeArray *arrays,
                            Diagnostic *diagnostic)
{
    Buffer call = {0};
    for (int i = 0; i < interface->ports.count; i++) {
        const Port *port = &interface->ports.items[i];
        if (port->kind == PORT_INT)
            buffer_printf(&call, " %s=%lld", port->name, (long long)*(int64_t *)arrays[i].data);
        for (int d = 0; port->kind == PORT_TENSOR && d < port->rank; d++) {
            buffer_printf(&call, d ? ", " : " %s[", port->name);
            buffer_printf(&call, "%lld%s", (long long)arrays[i].sizes[d],
                          d + 1 == port->rank ? "]" : "");
        }
    }
    diagnose(diagnostic, "the library does not serve%s. It has the sizes in its header, for %s",
             buffer_text(&call), interface->served);
    buffer_free(&call);
    return IRSCOPE_BAD_SIZE;
}
