/* A tool's man page, made from what its --help is made from. */
#pragma once

#include "cli/command.h"

void man_page_print(const Tool *tool, Buffer *out);
