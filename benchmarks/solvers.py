"""Unwrapping and the linear inverse beside their peers: `python -m benchmarks.solvers [unwrapping linear]`.

The data is synthetic. Contenders take turns, and each peer that can be imported is used.
"""

import importlib.util
import sys

import jax
import numpy as np
from skimage.restoration import unwrap_phase

import qpmsim
import recon
from benchmarks import truth
from benchmarks.speed import seconds


def race(jobs, rounds=7):
    """The first call's and the median time, in milliseconds."""
    times = np.array(
        [[seconds(lambda job=job: jax.block_until_ready(job())) for job in jobs.values()] for _ in range(rounds + 1)]
    )
    return dict(zip(jobs, 1e3 * np.transpose([times[0], np.median(times[1:], axis=0)]), strict=True))


def wrong_pixels(unwrapped, phase):
    error = np.asarray(unwrapped) - phase
    return int(np.sum(abs(error - np.median(error)) > np.pi))


def steep_cells(shape, count, noise_rad, seed=0):
    """A double-pass phase whose rims climb by about half a turn a pixel, on a tilt."""
    opl_um = truth.cells(shape, 0.27, count, diameters_um=(8, 20), index_contrast=0.045, seed=seed)
    noise = np.random.default_rng(seed).normal(0, noise_rad, shape)
    phase = qpmsim.phase_per_um(0.625, 2) * opl_um + 0.02 * np.arange(shape[1]) + noise
    return phase, np.angle(np.exp(1j * phase)).astype(np.float32)


def unwrapping():
    for noise_rad in (0.1, 0.3, 0.6):
        phase, wrapped = steep_cells((964, 1292), 60, noise_rad, seed=31)
        jobs = {
            method: lambda method=method, wrapped=wrapped: recon.unwrap(wrapped, method)
            for method in ("guided", "goldstein", "least-squares")
        }
        jobs["scikit-image"] = lambda wrapped=wrapped: unwrap_phase(wrapped, rng=0)
        if importlib.util.find_spec("xpunwrap"):
            import xpunwrap

            jobs["xpunwrap"] = lambda wrapped=wrapped: xpunwrap.algo_ls_poisson(wrapped, restore_plane=True)
        print(f"1292x964, noise {noise_rad} rad")
        for name, (first_ms, later_ms) in race(jobs).items():
            wrong = wrong_pixels(jobs[name](), phase)
            print(f"  {name:15}{later_ms:7.0f} ms, first {first_ms:5.0f}; {wrong:8,} wrong pixels")


def _waveorder(light, scope):
    import torch
    from waveorder.models import isotropic_thin_3d as model

    def set_up():
        optics = scope.wavelength_um, 1.0, scope.coherence * scope.na, scope.na
        return model.calculate_singular_system(
            *model.calculate_transfer_function(
                light.shape[1:], scope.pixel_um, scope.defocus_um.tolist(), *map(float, optics)
            )
        )

    print(f"  waveorder's set-up takes {seconds(set_up):.1f} s")
    system, data = set_up(), torch.from_numpy(light)
    return lambda strength=1e-3: model.apply_inverse_transfer_function(data, system, regularization_strength=strength)[
        1
    ].numpy()


def linear():
    opl_um = truth.cells((1024, 1024), 0.2, 40, index_contrast=0.005, seed=32)
    for defocus_um in ([-5, 0, 5], [-5, 1, 8]):
        print(f"3 x 1024², planes at {defocus_um}; the error is of the best multiple of each result")
        scope = qpmsim.ThroughFocus(0.55, 0.45, 0.2, coherence=0.6, defocus_um=defocus_um, camera=qpmsim.Camera(10_000))
        light = np.asarray(scope.record(qpmsim.OplMap(opl_um, 0.2), jax.random.key(0))) / np.float32(10_000)
        jobs = {
            "invert_transfer": lambda light=light, scope=scope: recon.invert_transfer(light, scope),
            "reconstruct": lambda light=light, scope=scope: recon.reconstruct(light, scope, method="transfer").opl_um,
        }
        if importlib.util.find_spec("waveorder"):
            jobs["waveorder"] = _waveorder(light, scope)
        for name, (first_ms, later_ms) in race(jobs).items():
            tried = [jobs[name](10.0**power) for power in range(-9, 0)] if name == "waveorder" else [jobs[name]()]
            match = max(np.corrcoef(np.ravel(each), opl_um.ravel())[0, 1] ** 2 for each in tried)
            error_nm = 1e3 * opl_um.std() * (1 - match) ** 0.5
            print(f"  {name:18}{later_ms:7.1f} ms, first {first_ms:5.0f}; {error_nm:.1f} nm rms")


if __name__ == "__main__":
    for part in (unwrapping, linear):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
