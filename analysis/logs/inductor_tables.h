/* What irscope knows of Inductor: why it calls out to an operator, why it refuses a fusion, and
 * what it warns of. Each is a .def file, in which the first row that matches counts. */
#pragma once

#include "analysis/graph/remark.h"
#include "analysis/report/fix.h"

typedef enum {
    SCHEDULED_POINTWISE,
    SCHEDULED_REDUCTION,
    SCHEDULED_LIBRARY,  /* a product, a convolution or attention */
    SCHEDULED_FALLBACK, /* an operator that runs as it does in eager mode */
    SCHEDULED_EXTERN,   /* one of those two, or nothing: the log does not say */
    SCHEDULED_NOTHING,  /* it picks a call's result, or names a concatenation's buffer */
} ScheduledKind;

typedef enum {
    CONCERN_NOTABLE,
    CONCERN_EXPECTED, /* worth a mention, after all that is notable */
    CONCERN_ROUTINE,  /* only counted */
} Concern;

typedef enum {
    CALL_NONE,
#define X(name, ...) CALL_##name,
#include "analysis/logs/inductor_calls.def"
#undef X
} CallKind;

typedef struct {
    const char *key;
    Concern concern;
    const char *operators; /* patterns, parted by |; one with no :: is ATen's */
    const char *message;   /* a clause */
    Fix fix;
    bool needs_complex, needs_float8; /* among the tensors that it is given or gives */
} CallRule;

const CallRule *call_rule(CallKind kind);
CallKind call_kind_of(const char *op, bool has_complex, bool has_float8);

typedef enum {
#define X(name, ...) REFUSAL_##name,
#include "analysis/logs/inductor_refusals.def"
#undef X
} RefusalKind;

typedef struct {
    const char *key;
    Reason reason;
    const char *marks;   /* phrases, parted by |, of which Inductor's message has one */
    const char *message; /* a clause */
    const char *setting; /* of torch._inductor.config, that is responsible; or NULL */
    const char *relaxed; /* a value of it that was seen to end the refusal; or NULL */
    bool is_tentative;   /* it turns down one way to fuse, and another is tried next */
} RefusalRule;

const RefusalRule *refusal_rule(RefusalKind kind);
RefusalKind refusal_kind_of(const char *words);

typedef enum { FAMILY_SKIP, FAMILY_PARTITION, FAMILY_HINT } WarningFamily;

typedef enum {
#define X(name, ...) WARNING_##name,
#include "analysis/logs/inductor_warnings.def"
#undef X
} WarningKind;

typedef struct {
    const char *key;
    WarningFamily family;
    Concern concern;
    const char *marks;   /* as a refusal's */
    const char *message; /* a clause, in which {} stands for the subject */
    Fix fix;
    const char *subject_after, *subject_until; /* the text before it, and characters that end it */
} WarningRule;

const WarningRule *warning_rule(WarningKind kind);
/* False if no row of that family matches. Skips and partitions have one that matches anything. */
bool warning_kind_of(WarningFamily family, const char *words, WarningKind *kind);
