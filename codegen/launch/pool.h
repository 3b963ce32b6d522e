/* OpenMP's pool of threads, across a fork.
 *
 * A child has none of its parent's threads, and GCC's runtime would wait for them for ever. So a
 * thread ends its pool before it forks, and each side starts another when it needs one. */
#pragma once

/* OpenMP's number of threads for the caller, or 1 if its pool may have been lost in a fork. */
int pool_count_threads(void);
