/* The parts of a node's line that mention no value: all of `op[attributes]`, and the trailers. */
#pragma once

#include "ir/text/syntax.h"

/* A Python op keeps its name and its other arguments as strings, under names that no printed
 * attribute can have. */
#define PYTHON_NAME "^name"
#define PYTHON_ARGUMENTS "^arguments"

typedef VEC(Attribute) AttributeList;

/* From the operator up to the bracket of its inputs. `type` is that of the first output, or NULL.
 * The name is as it was written, with any _N. */
bool node_text_operator(Scanner *scanner, const Type *type, Slice *name, AttributeList *attributes);
/* The scope and the location, and whatever else may end the line. */
bool node_text_trailers(Scanner *scanner, Graph *graph, NodeId id);
