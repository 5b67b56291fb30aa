"""Draw the manual's gallery of phantoms: `python examples/gallery.py docs/gallery.png`."""

import sys

import jax
from matplotlib.figure import Figure

import phantoms


def member(population, seed, **settings):
    return phantoms.load_population(population).replace(centre_um=[0, 0], **settings).sample(jax.random.key(seed))


def panels():
    """Titles, phantoms, and the width of each picture in micrometres."""
    for name in ("lymphocyte", "monocyte", "sw480", "panc-1", "hepg2"):
        yield name, member(name, 2), 24
    yield "spread cell", phantoms.Cell(32, 1.365, 6, 1.5, 30, spread=0.45, ruffle=0.45, bump_height=0.06, seed=4), 56
    yield "round, bumps 0 %", phantoms.Cell(16, bump_height=0), 24
    yield "round, bumps 14 %", phantoms.Cell(16, bump_height=0.14), 24
    dividing = phantoms.TimeLapse(bump_height=0.04, chromatin=0.03, seed=7, rotation_deg=20)
    for time_min in (0, 5, 10, 16, 21, 25.5, 28, 33):
        cell = dividing.replace(time_min=time_min)
        yield f"{cell.stage}, {time_min} min", cell, 40 if time_min < 6 else 22 if time_min < 23 else 30
    for time_min in (0, 70, 120, 180):
        yield f"twin, {time_min} min", dividing.replace(time_min=time_min, divides=False), 40
    yield "top-hat, 14 %", phantoms.TopHat(bump_height=0.14), 18
    yield "hemi-ellipsoid, 11 %", phantoms.HemiEllipsoid(bump_height=0.11, elongation=1.4, rotation_deg=30), 18
    yield "microlens array", phantoms.MicrolensArray(), 700
    yield "phase target", phantoms.PhaseTarget(), 48


def draw(side=256):
    figure = Figure(figsize=(16, 12.4), layout="constrained")
    grid = figure.add_gridspec(4, 8, height_ratios=[1, 1, 1, 2.7])

    def show(place, title, opl_um):
        axes = figure.add_subplot(place)
        axes.imshow(opl_um, "gray", vmin=0)
        axes.set_title(title)
        axes.set_axis_off()

    for index, (title, phantom, width_um) in enumerate(panels()):
        show(
            grid[index],
            f"{title}\n{width_um} µm wide",
            phantom.replace(shape=(side, side)).projected(width_um / side).opl_um,
        )
    scene = phantoms.Culture(["lymphocyte", "dld-1", "rounding"], (120, 360), 0.3, shape=(480, 1440)).scene()
    show(grid[3, :], "scene with touching cells and debris, 360 µm wide", scene.projected(0.25).opl_um)
    return figure


if __name__ == "__main__":
    draw().savefig(sys.argv[1], dpi=85)
