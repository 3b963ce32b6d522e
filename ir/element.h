/* Single elements: how each dtype stores and rounds them. */
#pragma once

#include "ir/datum.h"

/* Bool, the signed integers, Byte, Half, BFloat16, Float and Double. */
bool element_is_supported(Dtype dtype);
/* Those, and the complex numbers whose parts they are. */
bool element_is_storable(Dtype dtype);
/* A complex tensor with a last dimension for its two parts. Any other as it is. */
Tensor *tensor_as_reals(Arena *arena, const Tensor *tensor);
/* What arithmetic on `dtype` is done in: Bool, Long, Float or Double. */
Dtype element_working_dtype(Dtype dtype);
/* The largest finite number of a real dtype. */
double element_largest(Dtype dtype);

Datum element_load(Dtype dtype, const char *bytes, int64_t index);
/* Integers wrap, and reals round to the nearest. */
void element_store(Dtype dtype, char *bytes, int64_t index, Datum number);
/* What storing the number and loading it again would give. */
Datum element_convert(Datum number, Dtype dtype);
