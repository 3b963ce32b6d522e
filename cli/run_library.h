/* irrun on a library that irbuild wrote. */
#pragma once

#include "cli/command.h"

bool run_library(Command *command, const char *path);
