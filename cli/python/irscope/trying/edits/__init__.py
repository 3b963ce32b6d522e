"""The planners. A finding's edits are tried in this order, so the least invasive come first."""

from irscope.trying.edit import Planner
from irscope.trying.edits import branches, items, moves, prints, sizes, switches

PLANNERS: list[Planner] = [
    items.plan_tensor,
    branches.plan_branch,
    switches.plan_switch,
    prints.plan_setting_alone,
    moves.plan_split,
    prints.plan_putting_off,
    sizes.plan_dynamic,
]
