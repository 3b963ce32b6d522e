/* An exported library does oneDNN's share of the routines with irscope's own. Its models share
 * their packed weights, which last while any of them has taken a hold. */
#pragma once

void packed_weights_hold(void);
void packed_weights_release(void);
