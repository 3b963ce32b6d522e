/* A fuser's table of aten operators: their short names, in strcmp's order. */
#pragma once

#include "ir/operator.h"

static inline int name_list_compare(const void *name, const void *item)
{
    return strcmp(name, *(const char *const *)item);
}

/* The item, which is a name or starts with one; or NULL. */
#define NAME_LIST_FIND(list, op)                                                             \
    (strncmp((op)->name, "aten::", 6) == 0                                                   \
         ? bsearch((op)->name + 6, list, COUNT_OF(list), sizeof(list)[0], name_list_compare) \
         : NULL)
#define NAME_LIST_HAS(list, op) (NAME_LIST_FIND(list, op) != NULL)
