"""Whole fields of phantoms that rest on one slide."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from phantoms.phantom import Masks, Phantom
from qpmsim import InputError
from qpmsim.batching import group_alike, stacked
from qpmsim.checks import MICROMETRES, Number, Value
from qpmsim.control import fenced, recomputed
from qpmsim.optics.plan import rung_above
from qpmsim.settings import setting
from qpmsim.specimens import Extent
from qpmsim.tracing import array_module, is_traced


class _Group(eqx.Module):
    """Members with the same code, stacked. Their count is padded, so that similar scenes compile once."""

    members: Phantom
    numbers: Value
    """From 1 for cells, 0 for debris and -1 for padding."""
    window_um: float = eqx.field(static=True)


class _Packed(Phantom):
    """A scene as it is computed: each member on a window of its own."""

    kind: ClassVar[str] = "scene"
    fills_field: ClassVar[bool] = True

    groups: tuple[_Group, ...]
    depth_um: Value
    index_contrast: Value
    focal_height_um: Value

    @property
    def extent(self) -> Extent:
        return Extent(math.inf, self.depth_um, self.index_contrast)

    @property
    def floor_um(self) -> Value:
        return self.focal_height_um

    def integrals(self, z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[jax.Array, Any]:
        def of_member(member: Phantom, number: jax.Array, y_um: jax.Array, x_um: jax.Array) -> Any:
            return member.integrals(z_um - self.floor_um + member.floor_um, y_um, x_um, pitch_um)

        return self._sum_of_pairs(of_member, y_um, x_um, pitch_um)

    def totals(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[jax.Array, Any]:
        return self._sum_of_pairs(lambda member, _, y, x: member.totals(y, x, pitch_um), y_um, x_um, pitch_um)

    def masks(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Masks:
        def of_member(member: Phantom, number: jax.Array, y_um: jax.Array, x_um: jax.Array) -> Masks:
            masks = member.masks(y_um, x_um, pitch_um)
            return {name: mask & (number > 0) for name, mask in masks.items()} | {
                "debris": masks["cell"] & (number == 0)
            }

        return self._painted(of_member, jnp.logical_or, y_um, x_um, pitch_um)

    @eqx.filter_jit
    def cell_numbers(self, pixel_um: float) -> jax.Array:
        def of_member(member: Phantom, number: jax.Array, y_um: jax.Array, x_um: jax.Array) -> dict[str, jax.Array]:
            return {"number": jnp.where(member.masks(y_um, x_um, pixel_um)["cell"], number.astype(int), 0)}

        return self._painted(of_member, jnp.maximum, *self.mesh_um(pixel_um), pixel_um)["number"]

    def amounts(self, pixel_um: float) -> tuple[Value, Value]:
        """Of the cells whole, also where the border cuts them."""
        amounts = jnp.zeros(2)
        for group in self.groups:
            each = jax.lax.map(lambda member: jnp.stack(member.amounts(pixel_um)), group.members)
            amounts += jnp.where(group.numbers[:, None] > 0, each, 0).sum(axis=0)
        return amounts[0], amounts[1]

    def _sum_of_pairs(self, of_member: Callable[..., Any], y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Any:
        def named(*arguments: Any) -> dict[str, jax.Array]:
            opl_um, optical_depth = of_member(*arguments)
            return {"opl": opl_um} | ({} if optical_depth is None else {"absorbed": optical_depth})

        sums = self._painted(named, jnp.add, y_um, x_um, pitch_um)
        return sums["opl"], sums.get("absorbed")

    def _painted(
        self,
        of_member: Callable[..., dict[str, jax.Array]],
        combine: Callable[[jax.Array, jax.Array], jax.Array],
        y_um: jax.Array,
        x_um: jax.Array,
        pitch_um: float,
    ) -> dict[str, jax.Array]:
        """Images of the whole mesh, into which each member's are combined."""
        canvases: dict[str, jax.Array] = {}
        shape, corner_um = np.array([y_um.size, x_um.size]), jnp.stack([y_um.ravel()[0], x_um.ravel()[0]])
        for group in self.groups:
            window = np.minimum(np.ceil(group.window_um / pitch_um) + 4, shape).astype(int).tolist()

            def patches(member: Phantom, number: jax.Array, window: list[int] = window) -> tuple[Any, jax.Array]:
                middle = jnp.round((member.centre_um - corner_um) / pitch_um).astype(int)
                start = jnp.clip(middle - np.array(window) // 2, 0, shape - window)
                y = jax.lax.dynamic_slice_in_dim(y_um, start[0], window[0], -2) - member.centre_um[0]
                x = jax.lax.dynamic_slice_in_dim(x_um, start[1], window[1], -1) - member.centre_um[1]
                return fenced(lambda y, x, *whose: of_member(*whose, y, x), y, x, member, number), start

            def paint(canvases: dict[str, jax.Array], item: Any, patches: Any = patches) -> tuple[Any, None]:
                images, start = recomputed(patches)(*item)
                canvases = dict(canvases)
                for name, image in images.items():
                    at = (0,) * (image.ndim - 2) + (start[0], start[1])
                    under = jax.lax.dynamic_slice(canvases[name], at, image.shape)
                    over = jnp.where(item[1] >= 0, combine(under, image), under)
                    canvases[name] = jax.lax.dynamic_update_slice(canvases[name], over, at)
                return canvases, None

            items = group.members, group.numbers
            for name, image in jax.eval_shape(patches, *jax.tree.map(lambda leaf: leaf[0], items))[0].items():
                canvases.setdefault(name, jnp.zeros((*image.shape[:-2], *shape.tolist()), image.dtype))
            canvases = jax.lax.scan(paint, canvases, items)[0]
        return canvases


class Scene(Phantom):
    """Each member lies at its own `centre_um`, so one that is larger has its middle farther from the slide."""

    kind: ClassVar[str] = "scene"
    fills_field: ClassVar[bool] = True

    cells: Sequence[Phantom]
    debris: Sequence[Phantom] = ()
    focal_height_um: Value = setting(Number(0, 200, MICROMETRES), None)
    """How far z = 0 lies above the slide; by default the middle of the median cell."""
    _: dataclasses.KW_ONLY
    medium_index: Value = eqx.field(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cells, self.debris = tuple(self.cells), tuple(self.debris)
        members = self.cells + self.debris
        if not self.cells or any(not isinstance(member, Phantom) or member.fills_field for member in members):
            raise InputError("a scene's `cells` are one or more phantoms, none of them a plate or a scene")
        media = [member.medium_index for member in members]
        if self.medium_index is None:
            self.medium_index = media[0]
        if not is_traced(media, self.medium_index) and not np.allclose(media, self.medium_index):
            raise InputError("all that is in a scene must have the same `medium_index`")

    @property
    def compilable(self) -> _Packed:
        members = [dataclasses.replace(each, label="", shape=None) for each in (*self.cells, *self.debris)]
        numbers = [*range(1, len(self.cells) + 1), *[0] * len(self.debris)]
        widths_um, depths_um, contrasts = zip(*(member.extent for member in members), strict=True)
        groups = []
        for chosen in group_alike(members):
            count = 2 ** math.ceil(math.log2(len(chosen)))
            widest_um = [widths_um[index] for index in chosen]
            groups.append(
                _Group(
                    stacked([members[index] for index in chosen], count),
                    np.array([numbers[index] for index in chosen] + [-1] * (count - len(chosen)), float),
                    math.inf if is_traced(widest_um) else rung_above(max(widest_um), 1.3),
                )
            )
        xp = array_module(depths_um, contrasts)
        height_um = self.focal_height_um
        if height_um is None:
            height_um = xp.median(xp.asarray(depths_um[: len(self.cells)])) / 2
        strongest = xp.asarray(contrasts).max()
        placing = {"medium_index": self.medium_index, "shape": self.shape, "centre_um": self.centre_um}
        return _Packed(tuple(groups), xp.asarray(depths_um).max() + 1e-3, strongest, height_um, **placing)

    @property
    def extent(self) -> Extent:
        return self.compilable.extent

    @property
    def floor_um(self) -> Value:
        return self.compilable.floor_um

    def integrals(self, z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[jax.Array, Any]:
        return self.compilable.integrals(z_um, y_um, x_um, pitch_um)

    def masks(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Masks:
        return self.compilable.masks(y_um, x_um, pitch_um)

    def amounts(self, pixel_um: float) -> tuple[Value, Value]:
        return self.compilable.amounts(pixel_um)

    def cell_numbers(self, pixel_um: float) -> jax.Array:
        """An image in which `cells[i]` is `i + 1`, and the background and debris are 0."""
        return self.compilable.cell_numbers(pixel_um)
