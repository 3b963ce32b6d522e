/* Other compilers' timings: a line {"name": CASE, "PEER_ms": TIME, ...} for each case. */
#pragma once

#include "ir/diagnostic.h"

#define PEER_FASTEST "fastest"

typedef struct {
    const char *workload, *peer;
    double ms;
} PeerTiming;

typedef VEC(PeerTiming) PeerTimings;

/* Lines that are no such record are passed over, since a saved output has warnings in it too. A
 * later record of a case replaces an earlier one. */
bool peers_read(Context *context, const Source *source, PeerTimings *timings,
                Diagnostic *diagnostic);
/* Whether any case has a time of this peer. */
bool peers_check_name(const PeerTimings *timings, const char *peer, Diagnostic *diagnostic);
/* NULL if there is none. NAME-fx is the workload NAME in another notation. */
const PeerTiming *peers_find(const PeerTimings *timings, const char *workload, const char *peer);
