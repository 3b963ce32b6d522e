/* Work on several threads. The modules link threads_openmp.c, and so share OpenMP's with oneDNN and
 * PyTorch. An exported library has a crew of its own (codegen/standalone/crew.h). The tools have
 * neither.
 */
#pragma once

#include <stdint.h>

/* How many the calling thread may have for its work, itself included. */
int threads_offered(void);
void threads_offer(int count);
/* Has `count` threads or fewer do the work, and waits for them. With 1 it is a plain call. */
void threads_run(int count, void (*work)(const void *state), const void *state);

/* Within that work. Outside any, a thread is the first of one. */
int threads_rank(void);
int threads_present(void);
void threads_meet(void); /* waits until all of them have come here */

typedef struct {
    int64_t begin, end;
} ThreadShare;

/* This thread's even part of `total` things. */
static inline ThreadShare threads_part(int64_t total)
{
    int64_t rank = threads_rank(), present = threads_present();
    return (ThreadShare){total * rank / present, total * (rank + 1) / present};
}
