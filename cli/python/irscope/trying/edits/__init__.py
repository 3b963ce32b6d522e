"""The planners. A finding's edits are tried in this order, so the least invasive come first."""

from irscope.trying.edit import Planner
from irscope.trying.edits import (
    branches,
    deferral,
    forms,
    hoisting,
    items,
    kernels,
    limits,
    moves,
    rates,
    scalars,
    sizes,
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
    scalars.plan_module_ints,
    rates.plan_rate,
    forms.plan_dtypes,
    forms.plan_strides,
    forms.plan_gradients,
    forms.plan_lists,
    forms.plan_sequences,
    hoisting.plan_hoisting,
    items.plan_tensor,
    branches.plan_branch,
    switches.plan_switch,
    limits.plan_limit,
    kernels.plan_kernels,
]
