/* The stages that show kernels. Each has the shape of a StageProvider's `produce`. The view's
 * provider_state is NULL, or the Workloads whose tactics the kernels are to take. */
#pragma once

#include "analysis/compile/stage.h"
#include "codegen/stages/estimates.h"

bool stage_loops(const Program *program, const Settings *settings, StageView *view,
                 Diagnostic *diagnostic);
bool stage_llvm(const Program *program, const Settings *settings, StageView *view,
                Diagnostic *diagnostic);
bool stage_asm(const Program *program, const Settings *settings, StageView *view,
               Diagnostic *diagnostic);
bool stage_cuda(const Program *program, const Settings *settings, StageView *view,
                Diagnostic *diagnostic);
bool stage_ptx(const Program *program, const Settings *settings, StageView *view,
               Diagnostic *diagnostic);
/* One of `cuda` and `llvm`, by the device of the first call. */
bool stage_codegen(const Program *program, const Settings *settings, StageView *view,
                   Diagnostic *diagnostic);

/* What `ptx` opens with, for the first call. Work that is frozen is left out, and without NVRTC the
 * registers are, with a note. Unless it `wants_all`, only the rows of one screen get them. The
 * estimates must be freed even on failure. */
bool stage_estimates(const Job *job, bool wants_all, Estimates *estimates, StringList *notes,
                     Diagnostic *diagnostic);
