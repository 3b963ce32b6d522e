/* Philox2x32-10, of Salmon, Moraes, Dror and Shaw (SC11): 64 random bits from a counter and a key.
 *
 * A kernel makes an element at a time, so the half-size Philox wastes nothing, and each round is
 * one widening product a lane. Its own key has 32 bits. The other 32 of ours go into the counter.
 */
#pragma once

#include <stdint.h>

enum { PHILOX_ROUNDS = 10 };
#define PHILOX_MULTIPLIER UINT32_C(0xD256D193)
#define PHILOX_KEY_STEP UINT32_C(0x9E3779B9)

static inline uint64_t philox(uint64_t key, uint64_t counter)
{
    uint32_t left = (uint32_t)counter, right = (uint32_t)((counter ^ key) >> 32);
    for (uint32_t round = 0; round < PHILOX_ROUNDS; round++) {
        uint64_t product = (uint64_t)left * PHILOX_MULTIPLIER;
        left = (uint32_t)(product >> 32) ^ right ^ ((uint32_t)key + round * PHILOX_KEY_STEP);
        right = (uint32_t)product;
    }
    return (uint64_t)left << 32 | right;
}
