/* What unit tests share. A helper that cannot do its job fails the test, with the diagnostic. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* CMocka does not declare that these never return, and the static analyzer needs to know. */
#ifdef __clang_analyzer__
#undef fail
#define fail() __builtin_trap()
#undef skip
#define skip() __builtin_trap()
#endif

#include "ir/text/calls.h"
#include "ir/text/torchscript.h"

/* A test whose `*state` is a fresh Context. */
#define CONTEXT_TEST(test) cmocka_unit_test_setup_teardown(test, support_setup, support_teardown)
int support_setup(void **state);
int support_teardown(void **state);

const Source *support_source(Context *context, const char *text); /* named "test.ir" */
/* The caller frees the graph. */
Graph *support_read(Context *context, const char *text);
Call support_call(Context *context, const char *text);

/* These texts live as long as the context. */
const char *support_print(const Graph *graph);
const char *support_render(Context *context, const Diagnostic *diagnostic);

/* The first in the order of the text, subgraphs included. The name has no %. */
ValueId support_value(const Graph *graph, const char *name);
NodeId support_node(const Graph *graph, const char *op);
int support_count(const Graph *graph, const char *op);

void support_verify(const Graph *graph);
void support_assert_contains(const char *text, const char *part);
