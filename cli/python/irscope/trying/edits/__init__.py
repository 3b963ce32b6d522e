"""The planners. A finding's edits are tried in this order, so the least invasive come first."""

from irscope.trying.edit import Planner
from irscope.trying.edits import sizes

PLANNERS: list[Planner] = [
    sizes.plan_dynamic,
]
