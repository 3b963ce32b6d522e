/* Convolutions that run a few lines at a time, one after another, so that the images between them
 * stay in a core's cache. Each thread has bands of those images to itself, and makes the lines at
 * its borders again, so that no thread waits for another until the end. */
#pragma once

#include "codegen/library/session.h"

/* With these methods and layouts, and the threads that there are now. */
bool chain_pays(const ChainLink *links, int count);
bool chain_run(const ChainLink *links, int count);

/* The same two for links that are side by side, and not one after another. */
bool chain_pays_abreast(const ChainLink *links, int count);
bool chain_run_abreast(const ChainLink *links, int count);
