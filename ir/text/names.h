/* The names of values while one graph or subgraph is being read. */
#pragma once

#include "ir/text/syntax.h"

/* Zeroed but for `graph`, it is ready. */
typedef struct {
    Graph *graph;
    Map families;    /* by a name without its last digit: where its places in `meanings` start */
    IdList numbered; /* the main graph's names that are small numbers need no hashing */
    bool in_subgraph;
    IdList meanings;  /* each name's newest definition */
    IdList hidden;    /* by value: the definition of the same name that it hides */
    VEC(bool) closed; /* by block: its text has ended, and its values are out of sight */
    bool renamed;     /* some name was defined twice */
} Names;

/* Reads the %name of a value that is about to be defined, and counts it in next_number. */
const char *names_read_new(Names *names, Scanner *scanner);
/* Makes the value what its name means from here on. If the name is taken, the value is marked for
 * graph_name_values to rename. */
void names_define(Names *names, ValueId value);
/* Reads a %name, and gives the value that it means, or none. */
ValueId names_read_use(Names *names, Scanner *scanner);

void names_close_block(Names *names, BlockId block);
void names_forget(Names *names); /* a subgraph starts afresh */
void names_free(Names *names);
