/* Compiling a graph's text in a test. The graph is verified after every pass. */
#pragma once

#include "analysis/compile/compilation.h"
#include "tests/unit/support.h"

typedef struct {
    Context *context;
    Program program;
    Compilation compilation;
    Diagnostic diagnostic;
    Graph *graph; /* after the last pass that ran */
} Fixture;

/* A test whose `*state` is an empty Fixture. Each use of a fixture replaces the last. */
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)
int fixture_setup(void **state);
int fixture_teardown(void **state);

/* Runs the default pipeline as far as a stage or a step. `call` and `setting` may be NULL. */
Graph *fixture_compile(Fixture *fixture, const char *text, const char *call, const char *setting,
                       const char *stage);
Graph *fixture_compile_under(Fixture *fixture, const char *name, const char *text, const char *call,
                             const char *setting, const char *stage);
/* Runs just these passes, whose names are split by spaces. */
Graph *fixture_run(Fixture *fixture, const char *text, const char *passes);

/* The operators in order, without namespaces or constants: "exp If{neg}{} TensorExprGroup[a b]". */
const char *graph_outline(const Graph *graph);
#define assert_outline(graph, expected) assert_string_equal(graph_outline(graph), expected)
