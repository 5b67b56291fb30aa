"""Find a microscope's unknown focus offset by gradient descent on its frames."""

import jax

import phantoms
import qpmsim

scope = qpmsim.ThroughFocus(wavelength_um=0.55, na=0.4, pixel_um=0.3, defocus_um=[-3, 3])
bead = phantoms.Sphere(diameter_um=8, index=1.36, shape=(96, 96))
frames = scope.replace(focus_um=1.2).image(bead)


@jax.jit
@jax.grad
def slope(focus_um):
    return ((scope.replace(focus_um=focus_um).image(bead) - frames) ** 2).sum()


focus_um = 0.0
for _ in range(40):
    focus_um -= 0.05 * slope(focus_um)
print(f"focus offset: {focus_um:.2f} µm")
