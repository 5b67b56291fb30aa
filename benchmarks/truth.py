"""Slow, plain NumPy answers that share no code with the product: a dense Abbe sum and Lorenz-Mie theory."""

import numpy as np
from scipy import fft, special


def sunflower(count, inner=0.0):
    """Equal-weight (y, x) points over the unit disc or an annulus."""
    if count == 1:
        return np.zeros((1, 2))
    index = np.arange(count) + 0.5
    radius, angle = np.sqrt(inner**2 + (1 - inner**2) * index / count), index * np.pi * (3 - np.sqrt(5))
    return radius[:, None] * np.stack([np.sin(angle), np.cos(angle)], axis=1)


def _frames(scope, scattered, shape, stride, grid, points, wavefront_um):
    """Köhler imaging of `scattered(wavelength, source, fy, fx)`, the DFT of `u - 1` before the objective."""
    pitch_um = scope.pixel_um / stride
    reflection = scope.kind == "phase-shifting"
    planes_um = np.atleast_1d(scope.focus_um + (0 if reflection else scope.defocus_um))
    fy, fx = np.meshgrid(fft.fftfreq(grid, pitch_um), fft.fftfreq(grid, pitch_um), indexing="ij")
    sigmas = np.linspace(-3.5, 3.5, 15) if scope.bandwidth_um else np.zeros(1)
    sources = sunflower(points if scope.coherence else 1, scope.annulus)
    weights = np.exp(-(sigmas**2) / 2) / np.exp(-(sigmas**2) / 2).sum() / len(sources)

    def pupil(wavelength_um, qy, qx):
        axial = np.sqrt(np.maximum((scope.immersion_index / wavelength_um) ** 2 - qy**2 - qx**2, 0))
        extra_um = wavefront_um(qy * wavelength_um / scope.na, qx * wavelength_um / scope.na)
        return np.exp(2j * np.pi * (planes_um[:, None] * axial + extra_um / wavelength_um))

    intensity = field = 0
    for sigma, weight in zip(sigmas, weights, strict=True):
        wavelength_um = scope.wavelength_um + sigma * scope.bandwidth_um / 2.3548
        cutoff = scope.na / wavelength_um
        for source in sources * scope.coherence * cutoff:
            inside = (fy + source[0]) ** 2 + (fx + source[1]) ** 2 < cutoff**2
            passed = pupil(wavelength_um, fy[inside] + source[0], fx[inside] + source[1])
            spectrum = np.zeros((len(planes_um), grid, grid), np.complex64)
            spectrum[:, inside] = scattered(wavelength_um, source, fy[inside], fx[inside]) * passed
            spectrum /= pupil(wavelength_um, source[:1], source[1:])[:, :, None].astype(np.complex64)
            u = 1 + fft.ifft2(spectrum, workers=-1)[
                :, : shape[0] * stride : stride, : shape[1] * stride : stride
            ].astype(complex)
            intensity, field = intensity + weight * abs(u) ** 2, field + weight * u
    if not reflection:
        return intensity
    steps = np.radians(scope.steps_deg)[:, None, None]
    return (intensity + 1) / 2 + scope.visibility * (field * np.exp(-1j * steps)).real


def abbe(scope, opl_um, *, optical_depth=0.0, stride=1, grid=None, points=600, wavefront_um=lambda y, x: 0):
    """Frames of a thin map that is sampled `stride` times finer than the camera."""
    grid = grid or fft.next_fast_len(3 * max(opl_um.shape))
    passes = 2 if scope.kind == "phase-shifting" else 1
    period_um, spectra = grid * scope.pixel_um / stride, {}

    def scattered(wavelength_um, source, fy, fx):
        if wavelength_um not in spectra:
            transmission = np.exp(passes * (2j * np.pi * np.asarray(opl_um, float) / wavelength_um - optical_depth / 2))
            spectra[wavelength_um] = fft.fft2(transmission - 1, (grid, grid))
        return spectra[wavelength_um][np.rint(fy * period_um).astype(int), np.rint(fx * period_um).astype(int)]

    return _frames(scope, scattered, [side // stride for side in opl_um.shape], stride, grid, points, wavefront_um)


def _mie_amplitude(size, ratio, angles):
    """(S1 + S2) / 2, the part of the far field that keeps the incident polarisation."""
    orders = np.arange(1, int(size + 4 * size ** (1 / 3) + 3))

    def riccati(bessel, z):
        return z * bessel(orders, z), bessel(orders, z) + z * bessel(orders, z, derivative=True)

    psi, dpsi = riccati(special.spherical_jn, size)
    chi, dchi = riccati(special.spherical_yn, size)
    inner, dinner = riccati(special.spherical_jn, ratio * size)
    xi, dxi = psi + 1j * chi, dpsi + 1j * dchi
    a = (ratio * inner * dpsi - psi * dinner) / (ratio * inner * dxi - xi * dinner)
    b = (inner * dpsi - ratio * psi * dinner) / (inner * dxi - ratio * xi * dinner)
    cosine, total = np.cos(angles), 0
    before, pi = np.zeros_like(cosine), np.ones_like(cosine)
    for n, coefficient in zip(orders, a + b, strict=True):
        tau = n * cosine * pi - (n + 1) * before
        total = total + (2 * n + 1) / (n * (n + 1)) * coefficient * (pi + tau) / 2
        before, pi = pi, ((2 * n + 1) * cosine * pi - (n + 1) * before) / n
    return total


def mie(scope, sphere, *, stride=1, grid=None, points=300):
    """Through-focus frames of a sphere in light of one wavelength."""
    grid = grid or fft.next_fast_len(3 * max(sphere.shape) * stride)
    wavenumber = sphere.medium_index / scope.wavelength_um
    index = sphere.index + 1j * sphere.absorption_per_um * scope.wavelength_um / (4 * np.pi)
    angles = np.linspace(0, np.pi, 20001)
    amplitude = _mie_amplitude(np.pi * sphere.diameter_um * wavenumber, index / sphere.medium_index, angles)
    centre_um = np.array(sphere.shape) // 2 * scope.pixel_um + sphere.centre_um

    def scattered(wavelength_um, source, fy, fx):
        qy, qx = fy + source[0], fx + source[1]
        axial = np.sqrt(wavenumber**2 - qy**2 - qx**2)
        cosine = (qy * source[0] + qx * source[1] + axial * np.sqrt(wavenumber**2 - source @ source)) / wavenumber**2
        far = np.interp(np.arccos(np.minimum(cosine, 1)), angles, amplitude)
        placed = np.exp(-2j * np.pi * (fy * centre_um[0] + fx * centre_um[1]))
        return -far / (2 * np.pi * wavenumber * axial) * placed * (stride / scope.pixel_um) ** 2

    return _frames(scope, scattered, sphere.shape, stride, grid, points, lambda y, x: 0)


def contrast_error(scope, frames, ideal):
    """‖frames - ideal‖ / ‖ideal - empty background‖ over the whole stack."""
    empty = 1.0
    if scope.kind == "phase-shifting":
        empty = 1 + scope.visibility * np.cos(np.radians(scope.steps_deg))[:, None, None]
    return float(np.linalg.norm(np.asarray(frames) - ideal) / np.linalg.norm(ideal - empty))


def cells(shape, pixel_um, count, *, diameters_um=(8, 16), index_contrast=0.025, seed=0):
    """The OPL of round, granular cells that do not overlap."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape) * pixel_um
    opl_um, placed = np.zeros(shape), []
    for _ in range(100 * count):
        radius = rng.uniform(*diameters_um) / 2
        centre = rng.uniform(radius, np.array(shape) * pixel_um - radius)
        if len(placed) == count or any(np.hypot(*(centre - at)) < radius + other for at, other in placed):
            continue
        placed.append((centre, radius))
        granules = [(centre + rng.uniform(-0.5, 0.5, 2) * radius, rng.uniform(0.4, 1.2)) for _ in range(6)]
        for (at_y, at_x), size in [(centre, radius), *granules]:
            opl_um += 2 * index_contrast * np.sqrt(np.maximum(size**2 - (y - at_y) ** 2 - (x - at_x) ** 2, 0))
    return opl_um.astype(np.float32)
