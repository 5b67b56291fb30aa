"""Simulating, reconstructing and fitting from file to file. Each job returns a line that says what it wrote."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import phantoms
import qpmsim
import recon
from qpmsim.files.frames import agreed_pixel_um, as_time_lapse, frame_files, read_frames
from qpmsim.files.images import TIFF_SUFFIXES, write_image
from qpmsim.files.output import check_output
from qpmsim.files.toml import read_table


def _check_tiff_output(output: Path, overwrite: bool, inputs: Sequence[str | Path]) -> None:
    check_output(output, overwrite, inputs)
    if output.suffix.lower() not in TIFF_SUFFIXES:
        raise qpmsim.InputError(f"{output}: the output is a TIFF file, so its name must end in .tif")


def _describe(scope: qpmsim.Microscope) -> dict[str, Any]:
    return {"kind": scope.kind} | scope.to_table()


def _passes(reading: dict[str, Any]) -> str:
    return "double-pass" if reading.get("passes") == 2 else "single-pass"


def simulate_file(
    specimen: str | Path,
    scope: str | Path,
    output: str | Path,
    *,
    ideal: bool = False,
    seed: int = 0,
    fidelity: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> str:
    """`reading` holds the options of `qpmsim.load_map`."""
    specimen, output = Path(specimen), Path(output)
    _check_tiff_output(output, overwrite, [specimen, scope])
    microscope = qpmsim.load_microscope(scope)
    microscope = microscope.replace(fidelity=fidelity or microscope.fidelity)
    origin: dict[str, Any] = {"file": specimen.name}
    note = ""
    if specimen.suffix.lower() == ".toml":
        loaded = phantoms.load_phantom(specimen)
        origin |= read_table(specimen) | loaded.to_table()
    else:
        loaded = qpmsim.load_map(specimen, default_pixel_um=microscope.pixel_um, **reading)
        origin |= reading | {"pixel_um": loaded.pixel_um}
        if reading.get("unit") == "rad":
            note = f"; the map's radians were read as {_passes(reading)}"

    camera = None if ideal else microscope.camera
    frames = np.asarray(microscope.image(loaded) if ideal else microscope.record(loaded, jax.random.key(seed)))
    if camera is not None and camera.bit_depth is not None:
        frames = frames.astype(np.uint16)
    unit = "relative intensity" if camera is None else "counts"
    settings = {"microscope": _describe(microscope), "specimen": origin, "ideal": ideal, "seed": seed}
    write_image(output, frames, "ZYX", pixel_um=microscope.pixel_um, unit=unit, overwrite=overwrite, **settings)
    if camera is None and not ideal:
        note += "; the microscope has no [camera], so there is no shot noise"
    return f"{output}: {len(frames)} x {frames.shape[2]}x{frames.shape[1]} pixels, in {unit}{note}"


def reconstruct_files(
    frames: Sequence[str | Path],
    scope: str | Path,
    output: str | Path,
    *,
    empty: str | Path | None = None,
    time_lapse: bool = False,
    pixel_um: float | None = None,
    background: str = "paraboloid",
    overwrite: bool = False,
    **solving: Any,
) -> str:
    """`solving` holds the other options of `recon.reconstruct`."""
    paths, output = frame_files(frames), Path(output)
    empty_paths = frame_files([empty]) if empty else []
    _check_tiff_output(output, overwrite, [*paths, *empty_paths, scope])
    microscope, stack = qpmsim.load_microscope(scope), read_frames(paths)
    microscope = microscope.replace(pixel_um=agreed_pixel_um(stack, microscope.pixel_um, pixel_um))
    empty_frames = read_frames(empty_paths).values if empty else None

    timed = (time_lapse or stack.values.ndim == 4) and microscope.frame_count > 0
    recordings = as_time_lapse(stack, microscope.exposures) if timed else stack.values[None]
    results = (
        recon.reconstruct(recording, microscope, background=background, empty=empty_frames, **solving)
        for recording in recordings
    )
    first = next(results)
    maps = [np.asarray(result.opl_um) for result in itertools.chain([first], results)]
    write_image(
        output,
        np.stack(maps) if timed else maps[0],
        "TYX" if timed else "YX",
        pixel_um=microscope.pixel_um,
        unit="um",
        overwrite=overwrite,
        microscope=_describe(microscope),
        files=[path.name for path in paths],
        empty=[path.name for path in empty_paths],
        method=first.method,
        frames_used=first.frames_used,
        background=background,
    )
    reordered = "; the files were taken in the order of their numbers" if paths != list(map(Path, frames)) else ""
    return (
        f"{output}: single-pass OPL in µm, {len(maps)} x {maps[0].shape[1]}x{maps[0].shape[0]} pixels, "
        f"by {first.method} from frames {', '.join(map(str, first.frames_used))}{reordered}"
    )


def fit_manifest(manifest: str | Path, output: str | Path, *, overwrite: bool = False, **options: Any) -> str:
    """`options` are those of `phantoms.fit_population`. A map without a mask is segmented."""
    output = Path(output)
    check_output(output, overwrite, [manifest])
    if output.suffix.lower() != ".toml":
        raise qpmsim.InputError(f"{output}: the output is a population file, so its name must end in .toml")
    population = phantoms.fit_population(manifest, segment=recon.segment, **options)
    population.save(output, overwrite=overwrite)
    diameters_um = population.table["diameter_um"]["quantiles"]
    note = f"; radians were read as {_passes(options)}" if options.get("unit") == "rad" else ""
    return f"{output}: a population of cells from {diameters_um[0]:.1f} to {diameters_um[-1]:.1f} µm across{note}"
