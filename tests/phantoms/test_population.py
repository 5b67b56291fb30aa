import jax
import numpy as np
import pytest
from scipy import stats

import qpmsim
from phantoms import Population, load_phantom, load_population

KEYS = jax.random.split(jax.random.key(0), 2000)


def spheres(**settings):
    return Population({"kind": "sphere", "diameter_um": 10, "index": 1.36} | settings)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"uniform": [4, 9]}, stats.uniform(4, 5)),
        ({"loguniform": [2, 20]}, stats.loguniform(2, 20)),
        ({"normal": [10, 2]}, stats.truncnorm(-3, 3, 10, 2)),
        ({"lognormal": [10, 0.2]}, stats.lognorm(0.2, scale=10)),
        ({"quantiles": [4, 5, 9]}, stats.rv_histogram(([1, 1], [4, 5, 9]), density=False)),
    ],
)
def test_distributions(given, expected):
    assert stats.kstest(jax.vmap(spheres(diameter_um=given).sample)(KEYS).diameter_um, expected.cdf).statistic < 0.04


def test_choices_lists_and_plain_draws_agree_with_traced_ones():
    population = spheres(diameter_um={"choice": [5, 7, 7]}, centre_um=[{"uniform": [0, 1]}, 2])
    drawn = jax.vmap(population.sample)(KEYS)
    assert np.mean(drawn.diameter_um == 7) == pytest.approx(2 / 3, abs=0.04)
    one = population.sample(KEYS[5])
    np.testing.assert_allclose([one.diameter_um, *one.centre_um], [drawn.diameter_um[5], drawn.centre_um[5, 0], 2])


def test_correlation_is_kept_saved_and_dropped(tmp_path):
    correlation = {"of": ["index", "diameter_um"], "matrix": [[1, -0.8], [-0.8, 1]]}
    population = spheres(diameter_um={"normal": [10, 1]}, index={"normal": [1.36, 0.004]}, correlation=correlation)
    population.save(tmp_path / "p.toml")
    drawn = jax.vmap(load_population(tmp_path / "p.toml").sample)(KEYS)
    assert np.corrcoef(drawn.index, drawn.diameter_um)[0, 1] == pytest.approx(-0.8, abs=0.03)
    assert population.replace(index=1.35).sample(KEYS[0]).index == 1.35


def test_changing_one_setting_leaves_the_other_draws():
    usual = load_population("hepg2")
    first, second = usual.sample(KEYS[1]), usual.replace(bump_height=0.0, spread={"uniform": [0, 1]}).sample(KEYS[1])
    assert (first.diameter_um, first.seed, first.label) == (second.diameter_um, second.seed, "cancer")
    assert first.seed != usual.sample(KEYS[2]).seed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('population = "lymphocite"', "lymphocyte"),
        ('population = "p.toml"', "leads back"),
        ('population = "sw480"\ndiameter = 3', "did you mean `diameter_um`"),
        ('population = "sw480"\nbump_height = { normal = [0.05, 0.03] }', "`bump_height` = -0.0"),
        ('population = "sw480"\nbump_height = { uniform = [0.1] }', r"takes \[least, most\]"),
        ('population = "sw480"\nbump_height = { unifrom = [0, 0.1] }', "did you mean `uniform`"),
        (
            'population = "sw480"\n[correlation]\nof = ["index", "ruffle"]\nmatrix = [[1, 1], [1, 1]]',
            "positive definite",
        ),
    ],
)
def test_mistakes_name_the_cause(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(qpmsim.InputError, match=message):
        load_population(tmp_path / "p.toml")


def test_a_population_is_not_a_phantom(tmp_path):
    load_population("sw480").save(tmp_path / "p.toml")
    with pytest.raises(qpmsim.InputError, match="this is a population"):
        load_phantom(tmp_path / "p.toml")
