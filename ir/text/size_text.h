/* Sizes as PyTorch writes them: in Python, (1 + L['x'].size()[0]) // 2; as sympy prints them,
 * Max(1, 2*s0); and as its srepr, Mul(Integer(2), Symbol('s0', positive=True)). */
#pragma once

#include "ir/size.h"
#include "ir/text/scanner.h"

/* The value of a size that nothing gives. */
enum { GUESSED_SIZE = 64 };

/* A name takes in all that follows it closely, so L['x'].size()[0] is one. So is a call of a
 * function that the algebra lacks. */
typedef bool SizeFinder(void *state, Slice name, Size *size);
typedef void SymbolPrinter(const void *state, const SizeExpr *symbol, Buffer *out);

/* False unless all the text is understood. A comparison is a question, and gives 0 or 1. */
bool size_parse_with(SizeFinder *find, void *state, Slice text, Size *size);
/* Each name is a symbol of the scope, made when it is first met. So is all of a text that is not
 * understood, for which it gives false. */
bool size_parse(SizeScope *scope, Slice text, Size *size);

/* In Python, cut short with ... if it is huge. */
void size_print_with(SymbolPrinter *print_symbol, const void *state, Size size, Buffer *out);
void size_print(Size size, Buffer *out); /* of a scope whose symbols size_parse made */
