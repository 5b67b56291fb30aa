import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as theirs
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import learn
import qpmsim
from learn.evaluation.metrics import METRICS, interval, resampled, scorer
from tests.dishes import dish


def masses(cells):
    return [[cell.dry_mass_pg] for cell in cells]


NEAREST = make_pipeline(FunctionTransformer(masses), KNeighborsClassifier(1))


@given(st.lists(st.integers(2, 9), min_size=2, max_size=4), st.integers(2, 8), st.integers(0, 99))
def test_folds_keep_groups_whole_and_spread_each_class(groups_a_class, count, seed):
    sizes = np.random.default_rng(seed).integers(1, 30, sum(groups_a_class))
    labels, groups = (
        np.repeat(np.repeat(range(len(groups_a_class)), groups_a_class), sizes),
        np.repeat(range(len(sizes)), sizes),
    )
    folds = learn.grouped_folds(labels, groups, count, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(labels)))
    assert len(folds) == min(count, len(sizes)) and all(len(test) for _, test in folds)
    for training, test in folds:
        assert not set(groups[training]) & set(groups[test]) and set(labels[training]) == set(labels)


@pytest.mark.parametrize("classes", [2, 3])
def test_metrics_are_scikit_learns(classes):
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(classes, size=200), rng.integers(0, 4, 200)
    scores = (rng.normal(size=(200, classes)) + np.eye(classes)[truth]).round(1)
    found = dict(zip(METRICS, scorer(truth, scores, 1 if classes == 2 else None)(weights), strict=True))
    pair, how = (
        (truth, scores.argmax(axis=1)),
        {"average": "binary" if classes == 2 else "macro", "sample_weight": weights},
    )
    expected = {name: getattr(theirs, f"{name}_score")(*pair, **how) for name in ("precision", "recall", "f1")}
    expected |= {name: getattr(theirs, f"{name}_score")(*pair, sample_weight=weights) for name in METRICS[:2]}
    if classes == 2:
        expected["specificity"] = theirs.recall_score(*pair, pos_label=0, sample_weight=weights)
        expected["auc"] = theirs.roc_auc_score(truth, scores[:, 1] - scores[:, 0], sample_weight=weights)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_intervals_are_by_group():
    """Whole groups are right or wrong together, so 2,000 cells are worth 40."""
    groups = np.repeat(np.arange(40), 50)
    truth = groups % 2
    figures = scorer(truth, np.eye(2)[truth ^ (groups < 10)], 1)
    low, high = interval(np.array([figures(weights) for weights in resampled(truth, groups)]))[0]
    assert high - low == pytest.approx(2 * 1.96 * (0.75 * 0.25 / 40) ** 0.5, rel=0.15)


@pytest.mark.parametrize("model", [learn.classifier(), learn.classifier("hog-svm"), NEAREST])
def test_meaningless_labels_are_at_chance_even_with_twins(model):
    cells = dish(("bumpy",), 80)
    labelled = dataclasses.replace(
        cells, labels=np.random.default_rng(1).choice(["a", "b"], 80), groups=np.arange(80).astype(str)
    )
    found = learn.evaluate(model, labelled + labelled, learning_curve=False).metrics
    assert found["intervals"]["auc"][0] < 0.5 < found["intervals"]["auc"][1]
    assert abs(found["balanced_accuracy"] - 0.5) < 0.12


def test_a_mix_is_tested_on_its_measured_cells():
    measured = dish(("small", "large"), 4)
    copies = dataclasses.replace(measured, origins=np.full(8, "augmented"))
    others = dish(("small", "large"), 6, seed=1, origin="synthetic") + dish(("small",), 2, seed=2, origin="fitted")
    found = learn.evaluate(learn.classifier("size-mass"), measured + copies + others, positive="large").metrics
    assert (found["tested_on"], found["folds"], found["positive"], found["auc"]) == ("8 measured cells", 4, "large", 1)
    for said in (
        "Fitted cells were left out",
        "8 augmented and 12 synthetic cells were only trained on",
        "only 4 groups",
    ):
        assert any(said in note for note in found["notes"])


def test_augmentation_sees_only_the_training_fold():
    class Watching:
        def expand(self, cells, verbose):
            seen.append(set(cells.groups))
            return cells

    seen, cells = [], dish()
    found = learn.evaluate(learn.classifier("size-mass"), cells, augmenter=Watching(), learning_curve=False)
    assert seen == [set(cells.groups[found.folds != fold]) for fold in range(5)]


def test_a_class_in_one_group_is_refused():
    with pytest.raises(qpmsim.InputError, match="`large` are in one group"):
        learn.evaluate(learn.classifier(), dish(("small",), 8) + dish(("large",), 2))
