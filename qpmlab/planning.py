"""Two plans that between them fit a recipe's cells. Each costs a compilation, and a loose one costs time."""

import dataclasses
import itertools
import operator

from qpmlab.recipe import Draw, Recipe
from qpmsim import Plan

_SURVEYED = 128
_SPARE = {"width_um": 1.2, "depth_um": 1.2, "index_contrast": 1.2, "opl_um": 1.51}
"""For the cells that are more extreme than any surveyed."""


class Planner:
    """A cell's plan depends on the recipe and the cell alone, so its frames do not depend on what else is made."""

    def __init__(self, recipe: Recipe) -> None:
        needs = sorted((_need(recipe.draw(0, index)) for index in range(_SURVEYED)), key=_cost)
        covering = list(itertools.accumulate(needs, operator.or_))
        widest = covering[-1]
        self._roomy = dataclasses.replace(widest, **{name: getattr(widest, name) * by for name, by in _SPARE.items()})
        savings = [count * (_cost(self._roomy) - _cost(plan)) for count, plan in enumerate(covering, 1)]
        self._usual = covering[savings.index(max(savings))]

    def plan(self, draw: Draw) -> Plan:
        need = _need(draw)
        return self._usual if self._usual | need == self._usual else self._roomy | need


def _cost(plan: Plan) -> float:
    return plan.width_um**2 * plan.depth_um * plan.index_contrast


def _need(draw: Draw) -> Plan:
    """The costly bounds are taken from the cell itself, without rounding them up to a rung."""
    plan, (width_um, depth_um, index_contrast) = draw.scope.planned_for(draw.phantom).plan, draw.phantom.extent
    exact = {"width_um": width_um, "depth_um": depth_um, "index_contrast": index_contrast}
    return dataclasses.replace(plan, **{name: min(getattr(plan, name), 1.001 * exact[name]) for name in exact})
