/* The pieces of syntax that graphs and calls are made of. Each reads from the cursor on, and
 * fails with false or NULL. */
#pragma once

#include "ir/graph.h"
#include "ir/text/scanner.h"

/* In any release's spelling. */
const Type *syntax_type(Scanner *scanner);
/* NULL, with no diagnostic, if none is there. */
Device syntax_device(Scanner *scanner);

/* An integer, or a float, inf and nan included. */
bool syntax_number(Scanner *scanner, Datum *number);
/* A value as Python writes it. Given a default device, tensor types stand for tensors. */
bool syntax_datum(Scanner *scanner, Device tensor_device, Datum *datum);

/* An attribute's value. `type` is that of the node's output, or NULL: a tensor that is printed
 * as {1} has no other word on its dtype and rank. */
const Literal *syntax_literal(Scanner *scanner, const Type *type);
