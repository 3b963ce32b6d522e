/* The dtypes in which an operator's formula sees its arguments and rounds its steps. The
 * interpreter follows these rules, and kernels compile them. */
#pragma once

#include "ir/element.h"
#include "ir/operator.h"

/* formula_apply, with reals held in `real`, which is Float or Double. */
Datum recipe_apply(FormulaOp op, Datum a, Datum b, Dtype real);

/* How one call computes an element of its result. */
typedef struct {
    const Formula *formula;
    Dtype real;                    /* Float or Double */
    Dtype dtypes[PARAMETER_LIMIT]; /* each argument is converted to this; unknown if not read */
} Recipe;

Recipe recipe_of_call(const Overload *overload, const Datum *arguments, Dtype result);
