/* Between an emulated kernel, which is C++, and the driver that runs it. It includes nothing. */
#pragma once

typedef struct {
    unsigned x, y, z;
} Triple;

/* Where the thread that now runs is. */
typedef struct {
    Triple thread, block, block_size, grid_size;
} ThreadPlace;

/* A module exports one for each kernel, as emulated_NAME. */
typedef struct {
    void (*call)(void *const *arguments);
    const unsigned *parameter_sizes; /* a 0 ends them */
    unsigned most_threads;
    char *shared_begin, *shared_end; /* of the whole module */
} EmulatedKernel;

extern ThreadPlace emulator_place;

/* `line` tells one place in the source from another. */
void emulator_barrier(int line);
unsigned long long emulator_shuffle(unsigned mask, unsigned long long bits, int distance, int line);
