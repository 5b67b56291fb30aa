"""The two planes that weigh a cell best for the same light, by the Cramér-Rao bound."""

import phantoms
import qpmlab
import qpmsim

camera = qpmsim.Camera(photons=1000)
scope = qpmsim.ThroughFocus(0.55, na=0.3, pixel_um=0.5, defocus_um=[-2, 2], camera=camera, fidelity="thin")
cell = phantoms.Sphere(diameter_um=12, index=1.345, shape=(64, 64))

design = qpmlab.optimise(scope, cell, {"defocus_um": (-30, 30)}, "dry_mass_pg")
print(f"planes at {design.scope.defocus_um} µm: from ±{design.before:.2f} to ±{design.after:.2f} pg")
