"""The planners. A finding's edits are tried in this order, so the least invasive come first."""

from irscope.trying.edit import Planner
from irscope.trying.edits import (
    branches,
    deferral,
    dtypes,
    gradients,
    hoisting,
    items,
    kernels,
    limits,
    lists,
    moves,
    rates,
    scalars,
    sizes,
    strides,
    switches,
)

PLANNERS: list[Planner] = [
    moves.plan_split,
    deferral.plan_deferral,
    sizes.plan_sizes,
    sizes.plan_duck_sizing,
    sizes.plan_module_sizes,
    scalars.plan_number_types,
    scalars.plan_numbers,
    rates.plan_rate,
    dtypes.plan_dtypes,
    strides.plan_strides,
    gradients.plan_gradients,
    gradients.plan_no_grad,
    lists.plan_lists,
    lists.plan_sequences,
    hoisting.plan_hoisting,
    items.plan_tensor,
    branches.plan_branch,
    switches.plan_switch,
    limits.plan_limit,
    kernels.plan_kernels,
]
