/* Single elements: how each dtype stores and rounds them, and in which dtypes an operator's
 * formula sees its arguments. The interpreter follows these rules, and kernels compile them. */
#pragma once

#include "ir/operator.h"

/* Bool, the signed integers, Byte, Half, BFloat16, Float and Double. */
bool element_is_supported(Dtype dtype);
/* What arithmetic on `dtype` is done in: Bool, Long, Float or Double. */
Dtype element_working_dtype(Dtype dtype);

Datum element_load(Dtype dtype, const char *bytes, int64_t index);
/* Integers wrap, and reals round to the nearest. */
void element_store(Dtype dtype, char *bytes, int64_t index, Datum number);
/* What storing the number and loading it again would give. */
Datum element_convert(Datum number, Dtype dtype);

/* formula_apply, with reals held in `real`, which is Float or Double. */
Datum element_apply(FormulaOp op, Datum a, Datum b, Dtype real);

/* How one call computes an element of its result. */
typedef struct {
    const Formula *formula;
    Dtype real;                    /* Float or Double */
    Dtype dtypes[PARAMETER_LIMIT]; /* each argument is converted to this; unknown if not read */
} Recipe;

Recipe element_recipe(const Overload *overload, const Datum *arguments, Dtype result);
