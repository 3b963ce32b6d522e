/* What a call launches, in terms of the operators that the user wrote. That is the one thing which
 * Inductor's kernels share with those of another release, device or compiler: the nodes in them are
 * pieces that each side cuts in its own way. */
#pragma once

#include "analysis/compile/compilation.h"
#include "ir/hash.h"

typedef struct {
    const char *kind; /* as irwhy has it: "reduction". Another fuser's is a "kernel" or a "call" */
    bool is_call;
    bool is_copy;     /* it computes nothing; known only with the reasons */
    IdList operators; /* nodes of the job's input, in order, without mere views */
    IdList results;   /* those of them that it stores for, or else is the first to compute */
    double bytes;     /* that it reads and writes */
} UserLaunch;

/* Why Inductor has a launch, or keeps two apart. */
typedef struct {
    int first, second; /* launches, which may be the same */
    const char *sentence;
    double bytes; /* that it costs */
} LaunchReason;

/* What a pass did to one of the user's operators. */
typedef struct {
    NodeId node;
    const char *what;
} LaunchRewrite;

typedef struct {
    const Graph *input;
    bool is_inductors;
    bool has_symbols;         /* in the sizes of its inputs */
    VEC(UserLaunch) launches; /* in order */
    VEC(LaunchReason) reasons;
    VEC(LaunchRewrite) rewrites;
} LaunchList;

/* False where the job does not compile. The list must be freed even then. */
bool launches_find(LaunchList *list, const Job *job, bool with_reasons);
void launches_free(LaunchList *list);

typedef struct {
    int count;
    double bytes;
} LaunchTally;

/* The launches of a list that do the same work, counted together. */
typedef struct {
    Map places;
    VEC(LaunchTally) tallies;
} LaunchCensus;

/* Between two sides of Inductor's, work is told by its operators and its kind. Other fusers have no
 * kinds, so its results tell a product with an epilogue from a kernel that only adds the bias. */
Hash launch_work(const UserLaunch *launch, bool by_kind);
LaunchCensus census_take(const LaunchList *list, bool by_kind);
/* Whether both have as many launches for that work, which move about as many bytes. */
bool census_agrees(const LaunchCensus *a, const LaunchCensus *b, Hash work);
void census_free(LaunchCensus *census);
