/* The threads of one exported model, behind codegen/launch/threads.h. OpenMP will not do: its
 * static library cannot go into a shared one, and its threads would outlive that. */
#pragma once

typedef struct Crew Crew;

/* With a count of 0, it is OMP_NUM_THREADS or else the process's cores. Threads start at need. */
Crew *crew_new(int count);
/* What the calling thread launches then goes to this crew, which may be NULL. */
void crew_lead(Crew *crew);
void crew_free(Crew *crew); /* or NULL */
