/* The stages that follow the last graph stage. */
#pragma once

#include "analysis/compile/stage.h"

StageProviders providers_all(void);
/* `stage` may be NULL. */
bool providers_have(const char *stage);
