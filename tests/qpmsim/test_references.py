"""The engine against the reference cases and the FDTD simulation."""

import pytest
import tifffile

import phantoms
import qpmsim
from benchmarks import accuracy, truth


@pytest.mark.parametrize(("case", "limit"), accuracy.REFERENCE_LIMITS.items())
def test_contrast_error(shared, case, limit):
    assert accuracy.reference_error(shared / "reference" / case) < limit


def test_multislice_is_closer_to_fdtd_than_projection(shared):
    projection_rad, multislice_rad = accuracy.fdtd_errors(shared)
    assert projection_rad / multislice_rad > 1.5


def test_our_mie_theory_matches_the_reference(shared):
    folder = shared / "reference" / "mie-10um-coherent"
    scope = qpmsim.load_microscope(folder / "scope.toml")
    frames = truth.mie(scope, phantoms.load_phantom(folder / "phantom.toml"))
    assert truth.contrast_error(scope, frames, tifffile.imread(folder / "ideal.tif")) < 0.005
