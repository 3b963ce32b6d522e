/* A kind of input that irscope does not know, written as a real one would be. With a row added to
 * readers.def and nothing else changed, it makes build/tests/irwhy_extended.
 *
 *     slow step: train.py:7 took 12.5 s
 */
#include "analysis/logs/log.h"
#include "analysis/logs/python_text.h"
#include "analysis/report/report.h"

static const Topic steps_topic = {"steps", "slow_steps"};

typedef struct {
    Report *report;
    Section *section; /* once there is a finding */
} Reader;

static LogMatch recognise(const char *name, Slice start)
{
    (void)name;
    return slice_find(start, "slow step: ") ? MATCH_LOG : MATCH_NONE;
}

static void *begin(Log *log)
{
    if (!log->report)
        return NULL;
    Reader *reader = NEW(Reader, 1);
    reader->report = log->report;
    return reader;
}

static void read_line(void *state, const LogLine *line)
{
    Reader *reader = state;
    Report *report = reader->report;
    Slice place = text_between(line->text, "slow step: ", " "),
          time = text_between(line->text, " took ", " ");
    if (!place.length || !time.length)
        return;
    if (!reader->section) {
        reader->section = report_add_section(report, (Section){&steps_topic});
        screen_paragraph(&reader->section->opening, 0, STYLE_BOLD, "Some steps were slow");
    }
    Finding *finding = report_add(report, (Finding){reader->section, .key = "slow-step"});
    finding->cost.seconds = strtod(time.start, NULL);
    finding->message =
        context_printf(report->context, "this step took %g s", finding->cost.seconds);
    finding->line.location = text_keep(report->context, place);
    vec_push(&finding->fixes, (Fix){"warm it up first"});
}

const LogReader slow_steps_reader = {recognise, begin, read_line, free};
