/* Memory that is no longer needed, in a block that has to stay. */
#pragma once

#include <stddef.h>

/* The whole pages among those bytes then read as zeros, or as their file if they are mapped. */
void pages_let_go(char *start, size_t size);
