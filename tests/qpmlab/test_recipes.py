import numpy as np
import pytest
from scipy import stats

import qpmlab
import qpmsim
from benchmarks import realism


def test_wbc_cancer_agrees_with_the_papers_table_2():
    batches = qpmlab.batches("wbc-cancer", 60)
    batch, following = next(batches), next(batches)
    for label, found in realism.table_2(batch).items():
        np.testing.assert_allclose(found, realism.TABLE_2[label], rtol=0.1)
    assert batch["label"].tolist() == ["wbc", "cancer"] * 30
    assert len({*batch["population"], *following["population"]}) == 7
    assert following["group"].tolist() == list(range(60, 120))
    # Each cell has its own background noise.
    assert abs(np.corrcoef(batch["opl_um"][0, :20].ravel(), batch["opl_um"][2, :20].ravel())[0, 1]) < 0.3


def test_the_matched_variant_gives_no_clue_in_size():
    def separation(name):
        recipe = qpmlab.load_recipe(name)
        diameters_um = [recipe.draw(0, index).phantom.diameter_um for index in range(400)]
        return stats.ks_2samp(diameters_um[::2], diameters_um[1::2]).statistic

    assert separation("wbc-cancer-matched") < 0.14 < 0.9 < separation("wbc-cancer")


def test_mitosis_gives_time_lapses_and_records_its_error(tmp_path):
    qpmlab.generate("mitosis", tmp_path / "set", 14)
    dataset = qpmsim.Dataset(tmp_path / "set")
    columns = dataset.columns
    assert columns["group"].tolist() == [0, 1] * 6 + [2, 3]
    assert columns["label"][:2] == ["mitosis", "non-mitosis"]
    assert (np.diff(columns["time_min"][:12:2]) > 0).all()
    assert len(set(columns["stage"][:12:2])) >= 4
    assert np.ptp(columns["dry_mass_pg"][:12:2]) < 1e-3
    assert 0.005 < dataset.record["fidelity_error"]["frames"] < 0.08
    for row in dataset:
        assert row["frames"].shape == (1, 128, 256)
        assert float(qpmsim.dry_mass_pg(row["opl_um"], 0.372)) == pytest.approx(row["dry_mass_pg"], rel=0.15)
