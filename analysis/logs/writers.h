/* The processes that wrote a log. Each is known by its launcher's label, its rank and its id, since
 * any one of those may be missing, or the same for all. Readers keep their state by its place. */
#pragma once

#include "analysis/logs/lines.h"
#include "ir/graph.h"

enum { WRITER_LIMIT = 1 << 15 };

typedef struct {
    const char *file;  /* its name within a folder; or NULL */
    const char *label; /* or NULL */
    int rank, id;      /* -1 and 0 where the log does not say */
} LogWriter;

typedef struct {
    VEC(LogWriter) all;
    Map places; /* counting from 1 */
    const char *file;
    int latest;      /* that wrote a prefix in this file, counting from 1; or 0 */
    LogWriter asked; /* by that prefix */
    bool overflow;   /* past the limit, they all share the last place */
} Writers;

/* `file` is its name within a folder, or NULL. */
void writers_begin_file(Writers *writers, const char *file);
/* A line with no prefix is taken for that of whoever last wrote one under the same label. */
int writers_of_line(Writers *writers, Context *context, const LogLine *line);
/* The same process, once it has said what its rank is. */
int writers_with_rank(Writers *writers, int place, int rank);
/* Among equals the first stays, and a process without a rank comes after any that has one. */
bool writers_is_lower(const Writers *writers, int place, int other);
/* Appends the fewest words that tell each of `places` from the rest: "rank 1", "web-1". */
void writers_name(const Writers *writers, Context *context, const IdList *places,
                  StringList *names);
/* Its rank or label, else its file if there are others; or NULL. */
const char *writers_name_one(const Writers *writers, Context *context, int place);
void writers_free(Writers *writers);
