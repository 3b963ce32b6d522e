#include "codegen/launch/workspace.h"

#include <stdatomic.h>

#include "ir/memory.h"

/* A smaller one stays with its model, and so in the cache of the core that runs that. */
enum { LEAST_SHELVED = 1 << 18, SHELF_LENGTH = 256 };

/* A block that waits here starts with its size. With no lock, a fork can find none held. */
static size_t *_Atomic shelf[SHELF_LENGTH];

static Workspace take_any(void)
{
    for (int i = 0; i < SHELF_LENGTH; i++) {
        size_t *block = shelf[i] ? atomic_exchange(&shelf[i], NULL) : NULL;
        if (block)
            return (Workspace){(char *)block, *block};
    }
    return (Workspace){0};
}

bool workspace_take(Workspace *workspace, size_t size)
{
    if (workspace->size < size && size >= LEAST_SHELVED) {
        free(workspace->bytes);
        *workspace = take_any();
    }
    if (workspace->size >= size)
        return true;
    free(workspace->bytes);
    workspace->bytes = memory_allocate_block(size);
    workspace->size = workspace->bytes ? size : 0;
    return workspace->bytes;
}

void workspace_shelve(Workspace *workspace)
{
    if (workspace->size < LEAST_SHELVED)
        return;
    size_t *block = (size_t *)workspace->bytes;
    *block = workspace->size;
    for (int i = 0; i < SHELF_LENGTH && workspace->bytes; i++) {
        if (atomic_compare_exchange_strong(&shelf[i], &(size_t *){NULL}, block))
            *workspace = (Workspace){0};
    }
}

void workspace_free(Workspace *workspace)
{
    do {
        free(workspace->bytes);
        *workspace = take_any();
    } while (workspace->bytes);
}
