"""Draw the README's picture: `python examples/overview.py docs/overview.png`."""

import sys

import jax
from matplotlib.figure import Figure

import phantoms
import qpmlab
import qpmsim
import recon

scene = phantoms.Culture(["lymphocyte", "hepg2", "dividing"], (86, 86), 0.3, shape=(320, 320), seed=4).scene()
scope = qpmsim.load_microscope("ozaki2019").replace(fidelity="fast")
frames = scope.replace(flaws=scope.flaws.replace(tilt_mrad=(12, 25))).record(scene, jax.random.key(0))
panels = {
    "Phantoms, true OPL": scene.projected(scope.pixel_um).opl_um,
    "One of four interferograms": frames[0],
    "Reconstructed OPL": recon.reconstruct(frames, scope).opl_um,
}
axes = {"method": ["n-step", "refocus"], "true.focus_um": range(-4, 5)}
errors = 100 * qpmlab.sweep("hct116", axes, scope, repeats=8).mass_error

figure = Figure(figsize=(13, 3.5), layout="constrained")
*pictures, chart = figure.subplots(1, 4)
for picture, (title, image) in zip(pictures, panels.items(), strict=True):
    picture.imshow(
        image, "gray" if "interferogram" in title else "magma", clim=None if "interferogram" in title else (0, 0.55)
    )
    picture.set(title=title, xticks=[], yticks=[])
for each in errors:
    chart.fill_between(each["true.focus_um"], each.min("cell"), each.max("cell"), alpha=0.25)
    chart.plot(each["true.focus_um"], each.mean("cell"), "o-", label=each.method.item())
chart.set(title="A sweep of two solvers", xlabel="defocus (µm)", ylabel="error in dry mass (%)")
chart.legend(frameon=False)
figure.savefig(sys.argv[1], dpi=90)
