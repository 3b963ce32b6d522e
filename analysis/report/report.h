/* All that irwhy has to say of an input, whatever its kind.
 *
 * An analysis adds sections and their findings. The report ranks them, and prints them or writes
 * them as JSON. A question keeps the sections of one topic; the overview lists every finding. */
#pragma once

#include <cjson/cJSON.h>
#include <limits.h>

#include "analysis/graph/remark.h"
#include "analysis/report/fix.h"
#include "analysis/report/user_source.h"

typedef struct {
    const char *name;       /* of its question */
    const char *list, *key; /* what that question's JSON calls the findings, and their keys */
    bool pools_fixes;       /* in one list, since a fix may end several causes */
} Topic;

extern const Topic fusion_topic, recompile_topic, breaks_topic;

typedef struct Finding Finding;

/* The findings of one topic about one graph, function or process. */
typedef struct {
    const Topic *topic;
    const char *process, *function; /* or NULL */
    Screen opening;                 /* its headline, and what the input lacks */
    Cost cost;                      /* by which sections are ranked */
    FixList fixes;                  /* for all its findings at once, the best first */
    bool is_compact;                /* no blank line parts findings that have no subject */
    cJSON *json;                    /* an object of the report's `facts`, to list its findings in */
    /* Words a finding that has no message yet. Only those that get shown are, as trying fixes is
     * slow. */
    void (*describe)(Finding *finding);
    void *analysis; /* for that, which must outlast the printing */

    /* The report's own. */
    int rank;
    bool has_findings, is_told;
} Section;

/* One cause, with its repeats counted. Any text may be NULL, and all are the context's. */
struct Finding {
    Section *section;
    int item; /* its place in the section's analysis */
    Cost cost;
    int count;
    int tier;            /* above 0 if it is to be expected: it then follows all lower ones */
    const char *name;    /* a word to count it under if it is not shown: "relu_" */
    const char *routine; /* if only --all shows it, the title of that count */

    const char *key;           /* of its reason or its kind of guard: "mutation" */
    const char *message, *raw; /* a clause; and the log's own words */
    UserLine line;             /* whose code is looked up in the user's file if it is missing */
    const char *compilation;   /* in a log, the id of the one that shows it best: viewers open it */
    const char *subject, *verdict; /* a heading, and the words before the message: "not fused" */
    const char *extent;            /* "4 times, 50 MB" */
    StringList details;            /* sentences */
    FixList fixes;
    cJSON *records; /* its entries in the question's JSON, with their own keys; one if NULL */
    bool is_pinned; /* it is shown even if the screen is full */

    /* The report's own. */
    int order;
    bool is_complete, is_shown;
};

enum { ROOM_FOR_ALL = INT_MAX };

/* A table to follow a question's findings, such as the groups or the calls. */
typedef struct {
    void (*print)(const void *analysis, int room, Screen *screen); /* in that many lines */
    const void *analysis;
    int least_room;
} Listing;

/* Zeroed but for the first four, it is ready. */
typedef struct Report {
    Context *context;
    const Topic *question; /* NULL for the overview */
    bool all;              /* else the answer fits one screen */
    bool colored;
    cJSON *facts;        /* set if a question is asked in JSON: the answer, which analyses add to */
    const Source *input; /* beside which the user's files are looked for; or NULL */
    VEC(Section *) sections;
    VEC(Finding) findings;
    Screen summary;         /* opens the overview, in place of the sections' headlines */
    Screen verdict;         /* of --try, to close any answer */
    cJSON *trials;          /* the same in JSON, or NULL */
    Screen remarks;         /* to close a question's findings */
    StringList differences; /* between processes, to stand in for those that do not fit */
    Listing listing;
    UserSources sources;
} Report;

static inline bool report_wants(const Report *report, const Topic *topic)
{
    return !report->question || report->question == topic;
}

Section *report_add_section(Report *report, Section section);
/* It moves when the next is added. */
Finding *report_add(Report *report, Finding finding);
/* A new entry among its records. */
cJSON *finding_add_record(Finding *finding);
void report_free(Report *report);

void report_print(Report *report, Screen *screen);
/* The same in parts, for viewers that scroll. The report is ranked, and the closing counts the
 * findings that were not printed. */
void report_print_opening(const Report *report, Screen *screen);
void report_print_finding(Report *report, Finding *finding, Screen *screen);
void report_print_closing(Report *report, Screen *screen);
void report_write_json(Report *report, Buffer *out);
/* The edits of each finding's best verified fix. Gives the number of fixes that it left out. */
int report_patch(Report *report, Buffer *out);

/* For those three. Ranking drops what was not asked for, and completing words a finding. */
void report_rank(Report *report);
void report_complete(Report *report, Finding *finding);

/* For a finding that stands alone, and so needs no section. */
void finding_print(const Finding *finding, Screen *screen);
void finding_free(Finding *finding);
/* Appends a fix to a list in JSON. */
void fix_add_json(Context *context, const Fix *fix, cJSON *fixes);

const char *words_count(Context *context, int64_t count, const char *noun); /* "2 groups" */
const char *words_seconds(Context *context, double seconds);                /* "0.25 s", "41 s" */
const char *words_bytes(Context *context, double bytes);                    /* "8.4 MB" */
/* What node_print_place and verdict_print give. */
const char *words_node_place(const Graph *graph, NodeId node);
const char *words_verdict(const Graph *graph, Verdict verdict);
/* FILE:LINE as location_print has it, and then `after`; or "". */
const char *words_place(Context *context, const char *location, const char *after);
