/* A tool that makes one call, on weights that it has read itself, has no more use for a weight once
 * the library has packed that. */
#pragma once

#include "codegen/runtime/session.h"

/* After the call has been prepared. No other may follow it, and nothing else read its weights. */
void spend_weights(Session *session, const Call *call);
