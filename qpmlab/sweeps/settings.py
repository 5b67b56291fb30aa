"""Any setting of a phantom, a microscope or a solver, by its name."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from phantoms import Phantom
from qpmsim import Camera, Flaws, InputError, InterferometerFlaws, Microscope, PhaseShifting
from qpmsim.checks import refuse_unknown
from qpmsim.optics.zernike import NOLL_INDEX
from qpmsim.settings import Settings
from qpmsim.tracing import array_module

T = TypeVar("T")

STAGES = ("phantom", "optics", "camera", "solver")
"""In the order of the chain. A change to one leaves all before it as they were."""


class Setting(NamedTuple):
    owner: str
    """`phantom`, `solver`, or the `microscope`: both the `true` one and the one `assumed` by the solver."""
    path: str

    @property
    def stage(self) -> str:
        if self.owner in ("phantom", "solver", "assumed"):
            return "phantom" if self.owner == "phantom" else "solver"
        return "camera" if self.path.startswith("camera.") and self.path != "camera.aperture" else "optics"


def known_settings(phantom: Phantom, scope: Microscope, solver_options: Iterable[str]) -> dict[str, Setting]:
    """By every name that means only one. A microscope's need no owner, and a nested one's last part is enough."""
    nested = {"camera": Camera, "flaws": _flaws_of(scope), "aberrations_um": NOLL_INDEX}
    full = [Setting("phantom", path) for path in _paths(phantom, {}) if path != "label"]
    full += [Setting("microscope", path) for path in _paths(scope, nested)]
    full += [Setting("solver", name) for name in dict.fromkeys(solver_options)]
    short = collections.defaultdict(set)
    for setting in full:
        for name in {setting.path, setting.path.partition(".")[2]} - {""}:
            short[name].add(setting)
    names = {name: settings.pop() for name, settings in short.items() if len(settings) == 1 and not name.isdecimal()}
    for name, setting in list(names.items()):
        if setting.owner == "microscope":
            names |= {f"{owner}.{name}": setting._replace(owner=owner) for owner in ("true", "assumed")}
    return names | {".".join(setting): setting for setting in full}


def find_setting(name: str, known: Mapping[str, Setting]) -> Setting:
    if name not in known and name.startswith("defocus") and "defocus_um" not in known:
        raise InputError(f"unknown parameter `{name}`; an interferometer's defocus is `focus_um`")
    refuse_unknown([name], known, "parameter")
    return known[name]


def is_static(path: str) -> bool:
    """Whether this setting of a microscope fixes array shapes, so that each of its values is compiled for."""
    fields = (field for group in (Microscope, Camera, InterferometerFlaws) for field in dataclasses.fields(group))
    return any(field.metadata.get("static") and field.name in path.split(".") for field in fields)


def value_at(group: Any, path: str) -> float:
    """An aberration or a flaw that is absent is zero."""
    for name in path.split("."):
        if group is not None:
            group = (
                group.get(name)
                if isinstance(group, dict)
                else group[int(name)]
                if name.isdecimal()
                else getattr(group, name)
            )
    return 0.0 if group is None else float(group)


def _flaws_of(scope: Microscope) -> type[Flaws]:
    return InterferometerFlaws if isinstance(scope, PhaseShifting) else Flaws


def _paths(group: Any, nested: Mapping[str, Any]) -> Iterator[str]:
    for name in (field.name for field in dataclasses.fields(group) if "parse" in field.metadata):
        value = getattr(group, name, None)
        if isinstance(inner := nested.get(name, value), dict):
            yield from (f"{name}.{key}" for key in inner)
        elif name in nested or isinstance(value, Settings):
            yield from (f"{name}.{path}" for path in _paths(inner, {}))
        else:
            yield name
            if isinstance(value, np.ndarray) and value.ndim == 1:
                yield from (f"{name}.{index}" for index in range(len(value)))


def changed(group: T, changes: Mapping[str, Any]) -> T:
    """With new values, plain or traced, at paths such as `camera.photons` and `defocus_um.0`."""
    if not changes:
        return group
    direct, inner = {}, collections.defaultdict(dict)
    for path, value in changes.items():
        name, _, rest = path.partition(".")
        if rest:
            inner[name][rest] = value
        else:
            direct[name] = value
    for name, within in inner.items():
        old = direct.get(name, getattr(group, name))
        if old is None:
            direct[name] = within  # A table, from which the group is built.
        elif isinstance(old, dict):
            direct[name] = old | within
        elif isinstance(old, Settings):
            direct[name] = changed(old, within)
        else:
            direct[name] = array_module(old, within).array([within.get(str(at), old[at]) for at in range(len(old))])
    return group.replace(**direct)  # pyright: ignore[reportAttributeAccessIssue]
