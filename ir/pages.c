#include "ir/pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

void pages_let_go(char *start, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)start % page;
    if (size >= skipped + page)
        (void)madvise(start + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}
