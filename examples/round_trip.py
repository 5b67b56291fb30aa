"""Image a sphere through the first paper's interferometer, and weigh it from the frames."""

import jax

import phantoms
import qpmsim
import recon

scope = qpmsim.load_microscope("ozaki2019")
sphere = phantoms.Sphere(diameter_um=12, index=1.36, shape=(128, 128))
frames = scope.record(sphere, jax.random.key(0))  # four noisy 12-bit interferograms
found_pg = qpmsim.dry_mass_pg(recon.reconstruct(frames, scope).opl_um, scope.pixel_um)
true_pg = qpmsim.dry_mass_pg(sphere.projected(scope.pixel_um).opl_um, scope.pixel_um)
print(f"{found_pg:.0f} pg found, {true_pg:.0f} pg true")
