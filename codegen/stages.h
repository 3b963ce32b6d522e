/* The stages that show kernels. Each has the shape of a StageProvider's `produce`. */
#pragma once

#include "analysis/stage.h"

bool stage_loops(const Program *program, const Settings *settings, StageView *view,
                 Diagnostic *diagnostic);
bool stage_llvm(const Program *program, const Settings *settings, StageView *view,
                Diagnostic *diagnostic);
bool stage_asm(const Program *program, const Settings *settings, StageView *view,
               Diagnostic *diagnostic);
