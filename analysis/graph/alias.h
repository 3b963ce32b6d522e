/* Which values may share memory, and what is written to.
 *
 * This is as precise as PyTorch's AliasDb and no more, since its doubts decide what fuses. Each
 * mutable value may be one of a few locations. Once a location escapes, into a container or to
 * unknown code, it is one with everything else of its type that came from outside: the wildcard.
 *
 * One doubt is added: what a loop hands from one carried value to another escapes.
 *
 * PyTorch's schemas leave out some aliases and writes: type_as may give its argument back, and
 * batch_norm moves its statistics. Its passes decide without them, and so must a simulation of
 * those. Whatever is going to run, or has to prove something, takes them into account.
 *
 * The analysis describes the graph as it was. A value made later has no location. */
#pragma once

#include "analysis/graph/effects.h"

typedef enum { ALIASES_ACTUAL, ALIASES_DECLARED } AliasView;

typedef int32_t LocationId;

typedef struct {
    ValueId made_by;   /* none for a wildcard, and for inputs that are apart from it */
    NodeId escapes_at; /* the first node that lets it out of sight */
    LocationId merged; /* itself, or the wildcard once it has escaped */
    bool written;      /* these two are kept on the merged location */
    bool returned;
    bool is_wildcard;
} Location;

enum { LOCATION_SET_LIMIT = 7 }; /* a value that could be more is taken for the wildcard */

typedef struct {
    int32_t count;
    LocationId items[LOCATION_SET_LIMIT];
} LocationSet;

bool location_set_has(const LocationSet *set, LocationId location);

typedef struct {
    const Graph *graph;
    AliasView view;
    VEC(Location) locations;
    VEC(LocationSet) sets; /* by value */
    Map wildcards;         /* by type */
    IdList all_wildcards;
    bool any_writes;
    IdList scratch;
} Aliases;

/* In a graph with no writes aliasing rarely matters, so the work waits until aliases_complete, or a
 * question about what the caller sees, calls for it. Until then no value has a location. */
void aliases_analyse(Aliases *aliases, const Graph *graph, AliasView view);
void aliases_complete(Aliases *aliases);
void aliases_free(Aliases *aliases);

/* Types that share a wildcard have the same key. */
const Type *alias_wildcard_key(const Aliases *aliases, const Type *type);
/* Whether the node builds a container whose elements stay in sight: a list that only goes to cat,
 * or a tuple that is only returned. */
bool alias_sees_through(const Aliases *aliases, NodeId node);

/* What the value itself may be, before escapes are taken into account. */
const LocationSet *alias_locations(const Aliases *aliases, ValueId value);
/* These append merged locations: all that can be reached through the value, and all that the node
 * itself writes. */
void alias_reachable(const Aliases *aliases, ValueId value, IdList *locations);
void alias_writes(const Aliases *aliases, NodeId node, IdList *locations);

bool alias_is_written(const Aliases *aliases, ValueId value);
bool alias_touches_written(const Aliases *aliases, NodeId node); /* by an input or an output */
bool alias_is_returned(Aliases *aliases, ValueId value);
/* Whether the graph may write through, or behind the back of, a reshape or the like that is a view
 * of some layouts and a copy of others. Its results then hang on how its tensors are laid out. */
bool alias_writes_hang_on_layout(const Aliases *aliases);
/* Whether one could stand for the other, with no write or caller to tell. */
bool alias_can_unite(Aliases *aliases, ValueId a, ValueId b);
/* Keeps the answers true after `old` has been replaced. */
void alias_unite(Aliases *aliases, ValueId old, ValueId replacement);
