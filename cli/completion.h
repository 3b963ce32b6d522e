/* Completions for bash and zsh, made from the tables of options, pipelines, stages and settings. */
#pragma once

#include "cli/command.h"

void completion_print_bash(Context *context, const Tool *tool, Buffer *out);
void completion_print_zsh(Context *context, const Tool *tool, Buffer *out);
