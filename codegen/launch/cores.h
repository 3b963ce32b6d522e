/* What Linux says of this process's share of the cores. */
#pragma once

#include <stdatomic.h>

/* How many cores its control groups' quotas pay for, rounded up; INT_MAX if they have none. `root`
 * stands before /proc and /sys, and is empty but in tests. */
int cores_count_allowed(const char *root);
/* The cores that some threads are on. Zeroed, it has none. */
typedef struct {
    atomic_bool is_taken[1024];
    atomic_bool has_moved;
} CoreClaims;

/* The calling thread takes its core, or if another has that, moves to one that none has. */
void cores_claim(CoreClaims *claims);
/* How often so far one of its threads has had to give up its core. */
long cores_count_preemptions(void);
/* For how long in all its living threads have been ready to run, and had no core. */
double cores_waited_ms(void);
