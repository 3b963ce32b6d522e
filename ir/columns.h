/* The columns that UTF-8 text takes on a terminal. No locale is asked, so that output is the same
 * everywhere: East Asian scripts and emoji take two, combining marks none, and a stray byte one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int columns_of(int32_t character);
int columns_count(const char *text, size_t length);
/* The length in bytes of the most whole characters that fit. */
size_t columns_fit(const char *text, int columns);
