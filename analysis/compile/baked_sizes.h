/* An FX graph holds only for the sizes and the plain arguments that it was made for. */
#pragma once

#include "analysis/compile/program.h"

/* Sets its `misfit`, once the calls are bound. A condition that cannot be decided is noted. */
void program_check_fit(Program *program);
/* What that would be for one bound call. Where its sizes are symbols, their scope gains guards. */
const char *program_misfit(const Program *program, const Call *call);
/* False for a call that an exported program would refuse. */
bool program_may_run(const Program *program, StringList *notes, Diagnostic *diagnostic);
