#pragma once

#include "analysis/fusion/fuser.h"

/* Moves each copy_ of the root block into the group that makes its source, where nothing in between
 * touches its target. No node may be moved afterwards, since the move rule does not see those. */
void native_take_writes(Fuser *fuser);
