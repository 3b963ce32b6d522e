"""The planners. A finding's edits are tried in this order, so the least invasive come first."""

from irscope.trying.edit import Planner
from irscope.trying.edits import (
    branches,
    forms,
    hoisting,
    items,
    kernels,
    limits,
    moves,
    prints,
    rates,
    scalars,
    sizes,
    switches,
)

PLANNERS: list[Planner] = [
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
    prints.plan_setting_alone,
    moves.plan_split,
    prints.plan_putting_off,
    limits.plan_limit,
    kernels.plan_kernels,
]
