/* A program's output as a collector stores it: a record for each line, with its time and sender. */
#pragma once

#include "ir/text/scanner.h"

typedef struct {
    Buffer text;
    Buffer sender;   /* the pod, container or host, as one word; or empty */
    bool is_error;   /* it went to standard error */
    bool is_partial; /* the line goes on in the next record of that sender and stream */
    double time;     /* which orders the records, and no more; or 0 */
} Collected;

/* Docker's, journald's, Fluent Bit's or a cloud's JSON. False if it holds no text.
 * `keeps_breaks` says that whole lines end in a line break, as Docker's do. */
bool collected_from_json(Collected *record, Slice json, bool keeps_breaks);
/* Whether JSON that cannot be parsed looks like the start of such a record. */
bool collected_json_has_text(Slice json);
/* A line of a Kubernetes node's file: 2025-06-12T09:15:02.114Z stderr F TEXT */
bool collected_from_cri(Collected *record, Slice line);
void collected_free(Collected *record);
