"""The planners. A finding's edits are tried in this order, so the least invasive come first."""

from irscope.trying.edit import Planner
from irscope.trying.edits import moves, prints, sizes

PLANNERS: list[Planner] = [
    prints.plan_setting_alone,
    moves.plan_split,
    prints.plan_putting_off,
    sizes.plan_dynamic,
]
