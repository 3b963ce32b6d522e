#include "cli/progress.h"

#include <unistd.h>

enum { QUIET_MS = 500, REFRESH_MS = 100 };

#define ERASE_LINE "\r\033[K"

static void show(void *state, const char *what, int64_t count)
{
    ProgressLine *line = state;
    double now = clock_ms();
    if (now < line->next_ms)
        return;
    char call[64] = "";
    if (line->call_count > 1)
        (void)snprintf(call, sizeof call, "call %d of %d, ", line->call, line->call_count);
    (void)fprintf(stderr, ERASE_LINE "%.0f s, %s%s: %lld", (now - line->start_ms) / 1e3, call, what,
                  (long long)count);
    line->next_ms = now + REFRESH_MS;
    line->is_shown = true;
}

Progress progress_line_open(ProgressLine *line)
{
    const char *terminal = getenv("TERM");
    double now = clock_ms();
    *line = (ProgressLine){.start_ms = now, .next_ms = now + QUIET_MS};
    bool can_erase = isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    return (Progress){line, can_erase ? show : NULL};
}

void progress_line_clear(ProgressLine *line)
{
    if (line->is_shown)
        (void)fputs(ERASE_LINE, stderr);
    line->is_shown = false;
}
