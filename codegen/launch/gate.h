/* Keeps a fork from cutting a call short.
 *
 * A child has only the thread that forked. Had another been inside the library, the child would
 * find its model half changed, and the locks of LLVM and oneDNN held for ever. So calls pass
 * through a gate, any number at a time, and a fork waits until they have left. */
#pragma once

/* A thread leaves before it calls back to the program, which may wait for a lock that the forking
 * thread holds, as Python's is. */
void gate_enter(void);
void gate_leave(void);
