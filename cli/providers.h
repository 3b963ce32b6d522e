/* The stages that follow the last graph stage. */
#pragma once

#include "analysis/stage.h"

StageProviders providers_all(void);
