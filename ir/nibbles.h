/* How PyTorch packs a weight of 4-bit levels for the CPU.
 *
 * The weight's columns, which are those of the product, come in blocks. A block has a line of bytes
 * for each term. In a *split* block the low nibbles of a line are the first half of its columns,
 * and the high ones the rest. In any other, each byte holds two neighbours. Only whole blocks are
 * split, and only by some processors. Nothing in the tensor tells which one packed it. */
#pragma once

enum { NIBBLE_GRAIN = 16, UNSPLIT_BLOCK = 32, NIBBLE_LAYOUT_UNKNOWN = -1 };

/* The columns of a split block as PyTorch has them here, or 0 if it splits none. */
int nibbles_split_block(void);
/* The same, as a value of ATEN_CPU_CAPABILITY. */
const char *nibbles_layout_name(void);
