"""Random TorchScript programs whose results any correct compiler must reproduce."""

import random

from generator import (
    aliases,
    composites,
    effects,
    extremes,
    layers,
    pointwise,
    reductions,
    scatters,
    views,
)
from generator.builder import Builder, UnfitError
from generator.program import Program

FAMILIES = [
    pointwise.STEPS,
    views.STEPS,
    reductions.STEPS,
    layers.STEPS,
    composites.STEPS,
    effects.STEPS,
    aliases.STEPS,
    extremes.STEPS,
    scatters.STEPS,
]


def generate(chance: random.Random) -> Program:
    builder = Builder(chance)
    # Each program has its own mix, so that some are all views and others all reductions.
    mix = [8, *(chance.choice([0, weight, 2 * weight]) for weight in (5, 4, 3, 2, 3, 2, 2, 3))]
    length = chance.choice([4, 8, 12, 20])
    while len(builder.statements) < length:
        family = chance.choices(FAMILIES, mix)[0]
        try:
            builder.commit(chance.choice(family)(builder))
        except UnfitError:
            builder.abandon()
    return builder.finish()
