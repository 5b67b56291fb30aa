from pathlib import Path

import jax
import numpy as np
import pytest
import scipy
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import learn
import phantoms
import qpmsim
import recon
from learn.classifiers import svm
from tests import scopes
from tests.dishes import dish, sphere

TRAINING, TEST = dish(), dish(seed=1)
TWO = dish(("small", "bumpy"))
SIMPLE = ["morphology", "size-mass", "hog-svm", "stats-svm", "diameter", "mass-forest"]


@pytest.mark.parametrize("name", SIMPLE)
def test_learns_and_is_stored_whole(name, tmp_path):
    # One hyperplane cannot part the middle of three sizes from both others, and the statistics know no size.
    kept = {"diameter": ("small", "large"), "stats-svm": ("small", "bumpy")}.get(name, TRAINING.labels)
    training, test = (cells[np.isin(cells.labels, kept)] for cells in (TRAINING, TEST))
    model = learn.classifier(name).fit(training.cells, training.labels, training.groups)
    assert model.score(test.cells, test.labels) >= 0.9
    model.save(tmp_path / "model")
    again = learn.load_model(tmp_path / "model")
    np.testing.assert_array_equal(again.decision_function(test.cells), model.decision_function(test.cells))
    assert again.predict(test.cells).tolist() == model.predict(test.cells).tolist()


@pytest.mark.parametrize("name", ["morphology", "size-mass", "hog-svm", "mass-forest"])
def test_other_pixels_are_converted(name):
    training, finer = dish(("small", "bumpy"), pixel_um=0.4), dish(("small", "bumpy"), pixel_um=0.2, seed=1)
    assert learn.classifier(name).fit(training.cells, training.labels).score(finer.cells, finer.labels) >= 0.85


def test_a_model_of_format_1_still_decides_as_it_did():
    model = learn.load_model(Path(__file__).with_name("morphology-1.model"))
    np.testing.assert_allclose(model.decision_function(TEST.cells[:1]), [[-846.55, -254.7, 241.34]], rtol=1e-3)


def test_scikit_learn_drives_them():
    folds = learn.grouped_folds(TWO.labels, TWO.groups, 3)
    assert cross_val_score(learn.classifier(), TWO.cells, TWO.labels, cv=folds, scoring="roc_auc").min() == 1


@pytest.mark.parametrize("most", [1500, 10])
def test_decision_values_are_distances_from_the_hyperplane(most, monkeypatch):
    monkeypatch.setattr(svm, "MOST_FOR_LIBSVM", most)
    model = learn.classifier("hog-svm", C=4).fit(TWO.cells, TWO.labels)
    theirs = SVC(kernel="linear", C=4).fit(model.features(TWO.cells), TWO.labels)
    expected = theirs.decision_function(model.features(TEST.cells)) / np.linalg.norm(theirs.coef_)
    np.testing.assert_allclose(model.decision_function(TEST.cells), expected, atol=0.02 * abs(expected).max())


def test_the_staircase_is_the_forest():
    labels, model = np.random.default_rng(0).permutation(TRAINING.labels), learn.classifier("mass-forest")
    masses = model.fit(TRAINING.cells, labels).features(TRAINING.cells)
    theirs = RandomForestClassifier(class_weight="balanced", random_state=0).fit(masses, labels)
    cells = TRAINING.cells + TEST.cells
    np.testing.assert_allclose(model.predict_proba(cells), theirs.predict_proba(model.features(cells)), atol=1e-5)


def test_the_decision_has_a_gradient_back_to_the_phantom():
    cells = dish(("small", "bumpy"), pixel_um=scopes.PIXEL_UM)
    model, scope = (
        learn.classifier("hog-svm").fit(cells.cells, cells.labels),
        scopes.phase_shifting(fidelity="thin", coherence=0),
    )
    cell = phantoms.Cell(diameter_um=11, index=1.355, shape=(64, 64))
    mask = sphere(11, scope.pixel_um, field_um=64 * scope.pixel_um)[1]

    def opl_um(bump_height):
        frames = scope.image(cell.replace(bump_height=bump_height))
        return recon.reconstruct(frames, scope, method="n-step", background="none", unwrapping="least-squares").opl_um

    def decision(bump_height):
        return model.decision(found_um := opl_um(bump_height), mask, scope.pixel_um), found_um

    decide = jax.jit(jax.value_and_grad(decision, has_aux=True))
    (value, found_um), _ = decide(0.05)
    assert value == pytest.approx(
        model.decision_function([learn.CellImage(found_um, mask, scope.pixel_um)])[0], abs=1e-3
    )
    # HOG is only piecewise smooth, so the slopes are checked by their integral.
    heights = np.linspace(0.02, 0.15, 200)
    values, slopes = np.array([(out[0][0], out[1]) for out in map(decide, heights.tolist())]).T
    integral = scipy.integrate.cumulative_trapezoid(slopes, heights, initial=0)
    assert abs(integral - (values - values[0])).max() < 0.05 * np.ptp(values)


def test_refusals(tmp_path):
    with pytest.raises(qpmsim.InputError, match="two or more classes"):
        learn.classifier().fit(TWO.cells, ["a"] * len(TWO))
    with pytest.raises(qpmsim.InputError, match=r"learn\.cut_cells"):
        learn.classifier().fit(np.zeros((2, 9, 9)), ["a", "b"])
    with pytest.raises(qpmsim.InputError, match="`epochs` is not a setting of hog-svm"):
        learn.classifier("hog-svm", epochs=3)
    (tmp_path / "pickled").write_bytes(b"cos\nsystem\n(S'false'\ntR.")
    with pytest.raises(qpmsim.InputError, match="not a readable safetensors file"):
        learn.load_model(tmp_path / "pickled")


def test_three_measured_lines(shared):
    reading = {"unit": "rad", "wavelength_um": 0.65, "pixel_um": 0.6273}
    cells = learn.load_cells(shared / "data/cell-lines/fields.csv", **reading)
    metrics = learn.evaluate(learn.classifier(), cells, learning_curve=False).metrics
    assert metrics["balanced_accuracy"] >= 0.8 > metrics["baseline"]["balanced_accuracy"] + 0.1
    assert "class goes with experiment" in metrics["notes"][-1]
