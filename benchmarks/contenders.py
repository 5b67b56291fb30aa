"""qpmsim, the baseline and the peers behind one interface: `build(work, **settings)` gives a `Job`.

Peers are driven at their best: transfer functions are built beforehand and exact, the specimen is
transformed once where the library allows, and the source is the same well-spread lattice as ours.
"""

import functools
import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import qpmsim
from qpmsim.optics.fourier import fast_length
from qpmsim.optics.source import Source


class Job(NamedTuple):
    forward: Callable
    """Computes `(batch, frame, y, x)` frames and waits for them."""
    gradient: Callable
    """Computes the gradient of their sum of squares with respect to the specimen, and waits."""


def _jax_job(frames_of, specimens, batching="map", *shared):
    def forward(batch, *shared):
        def of_one(specimen):
            return frames_of(specimen, *shared)

        if len(batch) == 1:
            return of_one(batch[0])[None]
        return jax.vmap(of_one)(batch) if batching == "vmap" else jax.lax.map(of_one, batch)

    inputs = jnp.asarray(specimens), *shared
    compiled = jax.jit(forward), jax.jit(jax.grad(lambda *inputs: (forward(*inputs) ** 2).sum()))
    return Job(*(lambda function=function: function(*inputs).block_until_ready() for function in compiled))


def product(work, tolerance=None, batching="map"):
    """At its defaults or, given a tolerance, with that and with no defocus to spare in its plan."""
    scope, specimen = work.scope, work.specimen
    if tolerance:
        scope = scope.replace(tolerance=tolerance, plan=qpmsim.Plan(blur_um=0))
    if work.thick:
        return _jax_job(
            lambda size: scope.image(specimen.replace(diameter_um=size[0], index=size[1])),
            np.float32([[specimen.diameter_um, specimen.index]]),
        )
    return _jax_job(lambda opl_um: scope.image(qpmsim.OplMap(opl_um, scope.pixel_um)), specimen, batching)


def _waves(scope, points):
    source = Source(points)
    return source.unit_points(0.0) * scope.coherence * scope.na / scope.wavelength_um, source.weights


def _pupils(scope, grid, points, pixel_um=None):
    """`(wave, plane, fy, fx)` transfer functions, each relative to its own unscattered wave."""
    fy, fx = np.meshgrid(*(np.fft.fftfreq(side, pixel_um or scope.pixel_um) for side in grid), indexing="ij")

    def axial(qy, qx):
        return np.sqrt(np.maximum(scope.wavelength_um**-2 - qy**2 - qx**2, 0))

    pupils = np.zeros((points, len(scope.planes_um), *grid), np.complex64)
    for pupil, (sy, sx) in zip(pupils, _waves(scope, points)[0], strict=True):
        inside = np.hypot(fy + sy, fx + sx) < scope.na / scope.wavelength_um
        lag = axial(fy[inside] + sy, fx[inside] + sx) - axial(sy, sx)
        pupil[:, inside] = np.exp(2j * np.pi * scope.planes_um[:, None] * lag)
    return pupils


def _abbe_job(work, prepare, propagate, grid, points, batching="map"):
    """The loop over source waves that users of a coherent library write around it."""
    scope, (height, width) = work.scope, work.specimen.shape[1:]
    waves = jnp.asarray(_pupils(scope, grid, points)), jnp.asarray(_waves(scope, points)[1])

    def frames_of(opl_um, waves):
        prepared = prepare(jnp.pad(opl_um, ((0, grid[0] - height), (0, grid[1] - width))) * scope.passes)

        def of_wave(wave):
            field = propagate(prepared, wave[0])[:, :height, :width]
            return wave[1] * (field.real**2 + field.imag**2), wave[1] * field

        def add(totals, wave):
            return jax.tree.map(jnp.add, totals, jax.checkpoint(of_wave, prevent_cse=False)(wave)), None

        if points == 1:
            intensity, field = of_wave((waves[0][0], 1.0))
        else:
            zeros = jnp.zeros((len(scope.planes_um), height, width))
            intensity, field = jax.lax.scan(add, (zeros, zeros.astype(complex)), waves)[0]
        if scope.passes == 1:
            return intensity
        steps = jnp.exp(-1j * jnp.radians(scope.steps_deg))[:, None, None]
        return (intensity + 1) / 2 + scope.visibility * (field * steps).real

    # Passed as arguments, the pupils are not copied into the compiled program.
    return _jax_job(frames_of, work.specimen, batching, waves)


def baseline(work, **settings):
    """Abbe's sum in plain JAX."""
    wavenumber = 2 * np.pi / work.scope.wavelength_um
    return _abbe_job(
        work,
        lambda opl_um: jnp.fft.fft2(jnp.exp(1j * wavenumber * opl_um)),
        lambda spectrum, pupils: jnp.fft.ifft2(spectrum * pupils),
        **settings,
    )


def chromatix(work, **settings):
    import chromatix.functional as cx

    scope = work.scope

    def prepare(opl_um):
        wave = cx.plane_wave(opl_um.shape, scope.pixel_um, scope.wavelength_um, power=None)
        return cx.phase_change(wave, 2 * np.pi / scope.wavelength_um * opl_um)

    return _abbe_job(work, prepare, lambda field, pupils: cx.kernel_propagate(field, pupils).u, **settings)


def chromatix_thick(work, side, stride, slices):
    """A voxelised sphere on a grid `stride` times coarser than the camera's, interpolated back if need be."""
    import chromatix.functional as cx

    scope, sphere = work.scope, work.specimen
    pitch_um, thickness_um, camera = scope.pixel_um * stride, sphere.diameter_um / slices, sphere.shape[0]
    across = (np.arange(side * 4) - side * 2 - 1.5) * pitch_um / 4
    half_chord = np.sqrt(np.maximum(sphere.diameter_um**2 / 4 - across[:, None] ** 2 - across**2, 0))
    faces = (np.arange(slices + 1) - slices / 2)[:, None, None] * thickness_um
    inside = np.diff(np.clip(faces, -half_chord, half_chord), axis=0).reshape(slices, side, 4, side, 4)
    contrast = inside.mean(axis=(2, 4)) / thickness_um * (sphere.index - sphere.medium_index)
    pupils = jnp.asarray(_pupils(scope, (side, side), 1, pitch_um)[0])

    def frames_of(contrast):
        wave = cx.plane_wave((side, side), pitch_um, scope.wavelength_um, power=None)
        wave = cx.multislice_thick_sample(
            *(wave, jnp.zeros_like(contrast), contrast, sphere.medium_index, thickness_um, 0),
            reverse_propagate_distance=(slices - 1) / 2 * thickness_um,
        )
        if stride == 1:
            field = cx.kernel_propagate(wave, pupils).u
        else:
            spectrum = jnp.fft.fftshift(jnp.fft.fft2(wave.u) * pupils, axes=(1, 2))
            margin = side * (stride - 1) // 2
            field = jnp.fft.ifft2(jnp.pad(spectrum, ((0, 0), (margin, margin), (margin, margin)))) * stride**2
        first = (side * stride - camera) // 2
        field = field[:, first : first + camera, first : first + camera]
        return field.real**2 + field.imag**2

    return _jax_job(frames_of, np.float32(contrast)[None])


def dlux(work, grid, **settings):
    """dLux's own angular-spectrum kernel is paraxial, so its propagator is handed the exact one."""
    import dLux
    from abcdLux.asm import asm_kernel_prop

    scope = work.scope

    def prepare(opl_um):
        wave = dLux.Wavefront(wavelength=scope.wavelength_um, npixels=grid[0], pixel_scale=scope.pixel_um)
        return wave.add_opd(opl_um).phasor / wave.phasor[0, 0]

    def propagate(phasor, pupils):
        return jax.vmap(lambda pupil: asm_kernel_prop(phasor, pupil, *grid, crop=False))(pupils)

    return _abbe_job(work, prepare, propagate, grid, **settings)


def torchoptics(work, grid, points, batching=None):
    import torch
    from torchoptics import Field
    from torchoptics.propagation.angular_spectrum_method import apply_transfer_function

    scope, (height, width) = work.scope, work.specimen.shape[1:]
    pupils = torch.from_numpy(np.fft.fftshift(_pupils(scope, grid, points), axes=(1, 2, 3)))  # It shifts every axis.
    weights, no_padding = _waves(scope, points)[1].tolist(), torch.zeros(2, dtype=torch.int)
    torch.set_default_dtype(torch.float32)

    def frames_of(opl_um):
        padded = torch.nn.functional.pad(opl_um, (0, grid[1] - width, 0, grid[0] - height))[:, None]
        phase = 2 * np.pi / scope.wavelength_um * padded
        wave = Field(torch.polar(torch.ones_like(phase), phase), scope.wavelength_um, spacing=scope.pixel_um)
        total = 0
        for pupil, weight in zip(pupils, weights, strict=True):
            field = apply_transfer_function(pupil, wave, no_padding)[..., :height, :width]
            total = total + weight * (field.real**2 + field.imag**2)
        return total

    def gradient():
        opl_um = torch.tensor(work.specimen, requires_grad=True)
        return torch.autograd.grad((frames_of(opl_um) ** 2).sum(), opl_um)

    return Job(functools.partial(frames_of, torch.from_numpy(work.specimen)), gradient)


def _abbe_ladder(work):
    height, width = work.specimen.shape[1:]
    grids = sorted({(fast_length(height + margin), fast_length(width + margin)) for margin in (0, 16, 32, 64)})
    counts = [1] if work.scope.coherence == 0 else [16, 24, 32, 48, 64, 80, 96, 112, 136, 160, 200]
    return [[{"grid": grid, "points": count} for count in counts] for grid in grids]


def _voxel_ladder():
    return [
        [{"side": side // stride, "stride": stride, "slices": slices} for slices in (12, 16, 24, 32, 48, 64)]
        for side in (256, 320)
        for stride in (1, 2)
    ]


def cost(settings):
    """Samples transformed, by which the settings of one contender are ranked."""
    if "slices" in settings:
        return settings["side"] ** 2 * settings["slices"]
    return np.prod(settings.get("grid", 1)) * settings.get("points", 1)


def entrants(work):
    """Name → (build, ladders), for every contender that is installed and can do the work.

    A ladder lists the settings for one grid, from the cheapest to the most accurate.
    """
    own = {"qpmsim": (product, [[{}]])}
    if work.thick:
        peers = {"chromatix": (chromatix_thick, _voxel_ladder())}
    else:
        tolerances = [{"tolerance": value} for value in (0.03, 0.025, 0.02, 0.0175, 0.015, 0.0125, 0.01, 0.007)]
        own |= {"qpmsim tuned": (product, [tolerances]), "baseline": (baseline, _abbe_ladder(work))}
        builds = {"chromatix": chromatix, "dLux": dlux, "torchoptics": torchoptics} if work.scope.passes == 1 else {}
        peers = {name: (build, _abbe_ladder(work)) for name, build in builds.items()}
    return own | {name: entry for name, entry in peers.items() if importlib.util.find_spec(name)}
