/* Putting a log's causes into words. Each kind of cause has a function that says what happened,
 * gives the advice, and judges whether more is to come. */
#pragma once

#include "analysis/explain/recompile/log_advice.h"
#include "analysis/explain/recompile/log_report.h"

typedef enum {
    COURSE_UNKNOWN,
    COURSE_GROWS,      /* each new value compiles again */
    COURSE_BOUNDED,    /* expected: one for each of a few kinds, of which more may come */
    COURSE_SEEMS_OVER, /* expected, and over unless something is so that the log cannot show */
    COURSE_OVER,
} Course;

/* So many changes of one thing in one frame are taken for growth. */
enum { MANY_REPEATS = 3 };

typedef struct {
    /* The caller sets these. */
    const Log *log;
    UserSources *sources;
    Releases releases;
    const LogFunction *function;
    const LogCause *cause;
    Finding *finding; /* gets its words, its line and its fixes */

    Course course;
    const char *purpose; /* of an expected one: "as training and eval mode each have a graph" */
    bool is_warm_up; /* a size or a stride became a symbol, as under dynamic=True it would have been
                      */

    Context *context;
    const Plan *plan; /* of the first change */
    const FailedGuard *first;
    const char *name; /* of its input */
    bool is_trace, is_jit;
    Buffer text;
} Teller;

void story_tell(Teller *teller);
/* Whether the limit would refuse the next compilation after this one. */
bool frame_is_full(const Plan *latest, Releases releases);
/* For a cause that grows: a sentence on when the limit will be hit; or NULL. */
const char *story_forecast(const Teller *teller);

/* What the files that word causes share. */

static inline bool advise(Teller *teller, Advice advice, const char *python)
{
    return advice_add(teller->context, teller->releases, advice, python, &teller->finding->fixes);
}

static inline bool has(const char *text, const char *part)
{
    return text && strstr(text, part);
}

static inline bool is_in_library(const char *location)
{
    return location && python_is_library(slice_of(location));
}

static inline bool is_frequent(const Teller *teller)
{
    return teller->cause->repeats >= MANY_REPEATS || teller->cause->cost.uncompiled;
}

void tell(Teller *teller, const char *format, ...) PRINTF_LIKE(2);
void expect(Teller *teller, Course course, const char *format, ...) PRINTF_LIKE(3);
/* " (0, 1, ... 7)", of the guards on the same thing as `model`; or "". */
const char *values_of(const Teller *teller, const FailedGuard *model);
/* Whether the first guard's line of code has the input between those two texts. */
bool code_has(const Teller *teller, const char *before, const char *after);
/* Whether the input is a variable of the user's, and not one that a library makes and passes. */
bool is_in_reach(const Teller *teller);

typedef void Story(Teller *teller);

/* log_value_stories.c */
Story tell_number, tell_rate, tell_flags, tell_constant, tell_none, tell_training, tell_state;
/* log_object_stories.c */
Story tell_length, tell_keys, tell_attribute, tell_hooks, tell_type, tell_instance, tell_object,
    tell_freed, tell_backend, tell_alias;
/* log_size_stories.c */
extern const char any_size_python[];
Story tell_size, tell_zero_or_one, tell_equal_by_chance, tell_condition, tell_marks, tell_tensor;
