/* What irdump --list-pipelines and --list-stages print, straight from the tables. */
#pragma once

#include "cli/command.h"

Status list_pipelines(Command *command);
Status list_stages(Command *command);
