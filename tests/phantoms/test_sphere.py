import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qpmsim
from phantoms import Sphere, load_phantom


@given(st.floats(3, 15), st.floats(1.34, 1.4), st.floats(-1, 1))
def test_dry_mass_is_that_of_the_volume(diameter_um, index, offset_um):
    opl_um = Sphere(diameter_um, index, shape=(81, 90), centre_um=(offset_um, 0)).projected(0.25).opl_um
    expected_pg = np.pi / 6 * diameter_um**3 * (index - 1.335) / 0.18
    assert qpmsim.dry_mass_pg(opl_um, 0.25) == pytest.approx(expected_pg, rel=0.01)


def test_centre_and_peak():
    opl_um = np.asarray(Sphere(10, 1.36, shape=(81, 90), centre_um=(1, -2)).projected(0.25).opl_um)
    assert np.unravel_index(opl_um.argmax(), opl_um.shape) == (44, 37)
    assert opl_um.max() == pytest.approx(0.25, rel=1e-3)


def test_gradient_of_mass_with_the_rim_on_pixels():
    def mass_pg(diameter_um):
        return qpmsim.dry_mass_pg(Sphere(diameter_um, 1.36, shape=(81, 90)).projected(0.25).opl_um, 0.25)

    assert jax.grad(mass_pg)(10.0) == pytest.approx(np.pi / 2 * 100 * 0.025 / 0.18, rel=0.01)


def test_file_errors_name_the_key(tmp_path):
    (tmp_path / "p.toml").write_text('kind = "sphere"\ndiameter_um = 10\nindex = 0.025')
    with pytest.raises(qpmsim.InputError, match=r"p\.toml: `index` = 0.025"):
        load_phantom(tmp_path / "p.toml")
