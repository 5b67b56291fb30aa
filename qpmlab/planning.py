"""Two plans that between them fit a recipe's cells. Each costs a compilation, and a loose one costs time."""

import dataclasses
import functools
import itertools
import operator

from phantoms import Phantom
from qpmlab.recipe import Draw, Recipe
from qpmsim import Microscope, Plan

_SIZES = ("width_um", "depth_um", "index_contrast", "opl_um")
_SURVEYED = 128
_SPARE = 1.35
"""For the cells that are more extreme than any surveyed."""


class Planner:
    """A cell's plan depends on the recipe and the cell alone, so its frames do not depend on what else is made."""

    def __init__(self, recipe: Recipe) -> None:
        stride = len(recipe.classes) * recipe.time_points + 1  # Another cell each time, at each moment in turn.
        draws = (recipe.draw(0, index * stride) for index in range(_SURVEYED))
        needs = sorted((plan_needed(draw.scope, draw.phantom) for draw in draws), key=_cost)
        covering = list(itertools.accumulate(needs, operator.or_))
        self._roomy = functools.reduce(operator.or_, [scope.plan for scope in recipe.scopes], _enlarged(covering[-1]))
        savings = [count * (_cost(self._roomy) - _cost(plan)) for count, plan in enumerate(covering, 1)]
        self._usual = covering[max(range(_SURVEYED), key=lambda index: (savings[index], index))]

    def plan(self, draw: Draw) -> Plan:
        need = plan_needed(draw.scope, draw.phantom)
        return self._usual if self._usual | need == self._usual else enlarged_to(self._roomy, need)


def enlarged_to(plan: Plan, need: Plan) -> Plan:
    while any(getattr(need, name) > getattr(plan, name) > 0 for name in _SIZES):
        plan = _enlarged(plan)  # In large steps, so that the rarest cells too share a plan.
    return plan | need


def _enlarged(plan: Plan) -> Plan:
    return dataclasses.replace(plan, **{name: _SPARE * getattr(plan, name) for name in _SIZES})


def _cost(plan: Plan) -> float:
    return plan.width_um**2 * plan.depth_um * plan.index_contrast


def plan_needed(scope: Microscope, phantom: Phantom) -> Plan:
    """The costly bounds are taken from the cell itself, without rounding them up to a rung."""
    plan, exact = scope.planned_for(phantom).plan, phantom.extent._asdict()
    return dataclasses.replace(plan, **{name: min(getattr(plan, name), 1.001 * exact[name]) for name in exact})
