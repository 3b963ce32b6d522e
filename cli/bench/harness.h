/* The words of PyTorch's benchmark scripts that name PyTorch's own parts, in irbench's terms. */
#pragma once

#include "cli/command.h"

/* Rewrites the command's options, and notes what each such word was taken for. */
bool harness_translate(Command *command);
