/* The calls that an exported library is meant for: each int and each size of its inputs, in terms
 * of symbols that have ranges. The symbols are an FX graph's own, and one for each way in which the
 * program's calls differ. */
#pragma once

#include "codegen/runtime/session.h"
#include "codegen/standalone/interface.h"

typedef struct {
    const SizeExpr *expr; /* whose value is that of the first call */
    int64_t low, high;
    int64_t least_called; /* in the program's calls */
} DomainSymbol;

typedef struct {
    Interface interface;
    Datum inputs; /* of the first call, as a tuple */
    SizeScope scope;
    VEC(DomainSymbol) symbols; /* by their index; one that no size has any more is as if fixed */
    SizeArray sizes;           /* of each port in turn */
    VEC(SizeArray) calls;      /* the same, as each call has them */
    StringList conditions;     /* on the symbols, beyond their ranges */
} Domain;

/* A state becomes a port of that kind. The domain must be freed
 * even on failure. */
bool domain_open(Domain *domain, const Session *session);
void domain_free(Domain *domain);

/* With these for the symbols, which may be of any scope. */
Size domain_substitute(Size size, const Size *symbols);
void domain_sizes_at(const Domain *domain, const Size *symbols, SizeArray *sizes);
/* From sizes to the numbers of a call of dense tensors, as Arguments has them. */
void domain_numbers(const Domain *domain, const SizeArray *sizes, SizeArray *numbers);
/* Such a call, with no data. */
IrscopeValue domain_call(const Domain *domain, const SizeArray *sizes, Arena *arena);

/* Leaves out the calls in which `gap` has that relation to 0. True if ranges and sizes alone now
 * say so, and false if it took a condition. */
bool domain_exclude(Domain *domain, Size gap, Relation relation);
/* Gives the ports their ranges. */
void domain_settle(Domain *domain);
/* "s0 from 1 to 512, s1 from 1 up", with none over the cap; empty if no size varies. */
void domain_describe(const Domain *domain, bool is_usual, int64_t cap, Buffer *out);
/* "only x[3, 40] or x[70, 40]", of the ports that have symbols; empty if none has. */
void domain_describe_calls(const Domain *domain, Buffer *out);

/* Where a symbol's values are like those of the calls from. Small ones have the most classes, and
 * matter least to whoever calls with large ones. */
static inline int64_t symbol_usual_low(const DomainSymbol *symbol)
{
    enum { FEW = 8 };
    return symbol->least_called <= FEW ? symbol->low
                                       : MIN(MAX(symbol->low, symbol->least_called), symbol->high);
}

static inline int port_size_count(const Port *port)
{
    return port->kind == PORT_INT ? 1 : port->rank;
}
