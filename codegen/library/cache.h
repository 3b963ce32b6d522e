/* Preparing each routine once, for the library modules of both the CPU and the GPU. */
#pragma once

#include "codegen/loops/routine.h"
#include "ir/map.h"

/* It sees the routine with all that has no meaning cleared, and gives NULL on failure. */
typedef PreparedRoutine *Preparer(LibrarySession *session, const Routine *routine);

/* What `cache` holds for an equal routine; else what `prepare` makes, which it then holds. */
PreparedRoutine *cache_prepare(Map *cache, Preparer *prepare, LibrarySession *session,
                               const Routine *routine);
