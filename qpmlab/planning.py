"""A few plans that between them fit a recipe's cells closely. Each costs a compilation, and a loose one costs time."""

import dataclasses
import functools
import operator

from qpmlab.recipe import Draw, Recipe
from qpmsim import Plan

_SURVEYED = 48
"""Rows of each class."""


class Planner:
    """A cell's plan depends on the recipe and the cell alone, so its frames do not depend on what else is made."""

    def __init__(self, recipe: Recipe) -> None:
        classes = len(recipe.classes)
        needs = [_need(recipe.draw(0, index)) for index in range(_SURVEYED * classes)]
        usual = [functools.reduce(operator.or_, needs[first::classes]) for first in range(classes)]
        largest = functools.reduce(operator.or_, usual)
        spare = {"width_um": 1.3, "depth_um": 1.3, "index_contrast": 1.5, "opl_um": 1.5, "blur_um": 1.3}
        roomy = dataclasses.replace(
            largest, **{name: getattr(largest, name) * by * 1.001 for name, by in spare.items()}
        )
        self._ladder = [*sorted(usual, key=lambda plan: plan.width_um**2 * plan.depth_um), roomy]

    def plan(self, draw: Draw) -> Plan:
        need = _need(draw)
        return next((plan for plan in self._ladder if plan | need == plan), self._ladder[-1] | need)


def _need(draw: Draw) -> Plan:
    return draw.scope.planned_for(draw.phantom).plan
