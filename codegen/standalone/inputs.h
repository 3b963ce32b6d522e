/* Checking a call of an exported library. */
#pragma once

#include "codegen/launch/sizing.h"
#include "codegen/standalone/interface.h"
#include "ir/diagnostic.h"

/* `arrays` has one for each port. Gives the call's numbers, as Arguments has them. */
IrscopeStatus inputs_check(const Interface *interface, const IrscopeArray *arrays,
                           NumberList *numbers, Diagnostic *diagnostic);
/* Says that no plan admits them. */
IrscopeStatus inputs_refuse(const Interface *interface, const IrscopeArray *arrays,
                            Diagnostic *diagnostic);
