/* Drawings and reports get passed around, and the folders above a file name its owner. */
#pragma once

#include "ir/buffer.h"

/* Appends the text with each absolute path cut to "…/NAME", or to what follows site-packages. */
void paths_shorten(const char *text, Buffer *out);
