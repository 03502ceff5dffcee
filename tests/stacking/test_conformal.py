import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from skda import AugmentedDAGClassifier, ManifoldReconstructionClassifier
from skda._stacking.conformal import compute_conformal_threshold, compute_robust_threshold
from skda._stacking.validation import LabeledPredictions


def compute_threshold(sources, labeled=None, coverage=0.9):
    held_out = [LabeledPredictions(None, np.asarray(scores, dtype=float)) for scores in sources]
    labeled = None if labeled is None else LabeledPredictions(None, labeled)
    return compute_conformal_threshold(lambda _, y: y, held_out, labeled, coverage)


@pytest.mark.parametrize(("n_rows", "rank"), [(8, np.inf), (9, 9), (99, 90), (100, 91)])
def test_labelled_rows_alone_give_split_conformal_prediction(n_rows, rank):
    assert compute_threshold([], np.arange(1.0, n_rows + 1)) == rank


def test_sources_have_equal_weight():
    assert compute_threshold([np.zeros(10_000), np.ones(20)]) == 1


def test_robust_threshold_covers_outlying_source():
    scores = np.linspace(0, 1, 101)
    held_out = [LabeledPredictions(None, values) for values in [*[scores / 10] * 14, scores]]
    assert compute_conformal_threshold(lambda _, y: y, held_out, None, 0.9) < 0.1
    assert compute_robust_threshold(lambda _, y: y, held_out, None, 0.9) == pytest.approx(0.8)


def test_many_labels_outweigh_held_out_sources():
    held_out = [np.ones(500)] * 5
    assert (
        compute_threshold(held_out, np.zeros(10)),
        compute_threshold(held_out, np.zeros(500)),
    ) == (1, 0)


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan, "0.9"])
def test_coverage_outside_unit_interval_raises(coverage):
    with pytest.raises(ValueError, match="between 0 and 1"):
        compute_threshold([[1]], coverage=coverage)


@pytest.fixture(scope="module")
def data(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=16, n_rows=90, n_classes=3)
    X = X + 2 * np.random.default_rng(1).normal(size=X.shape)
    return [(X[rows], y[rows], groups[rows]) for rows in (groups < 6, groups >= 6)]


@pytest.fixture(scope="module", params=[AugmentedDAGClassifier, ManifoldReconstructionClassifier])
def clf(request, data):
    return request.param(random_state=0).fit(*data[0])


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.97])
def test_sets_cover_new_domains(clf, data, coverage):
    X, y, groups = data[1]
    members = clf.predict_set(X, groups, coverage)
    assert members[np.arange(len(y)), y].mean() == pytest.approx(coverage, abs=0.04)


def test_predict_set_covers_outlying_source(clf, data, monkeypatch):
    def make_source(probability):
        return LabeledPredictions(
            np.tile([probability, 1 - probability, 0], (100, 1)), np.zeros(100, int)
        )

    held_out = [make_source(0.99)] * 14 + [make_source(0.01)]
    monkeypatch.setattr(type(clf), "_get_held_out_predictions", lambda _: held_out)
    X = data[1][0][:90]
    assert_array_equal(clf.predict_set(X), clf.predict_proba(X) >= 0.01)


def make_binary_sites(seed, prevalence, n_rows):
    rng, groups = np.random.default_rng(seed), np.arange(5 * n_rows) // n_rows
    y = (rng.random(len(groups)) < prevalence).astype(int)
    return rng.normal(size=(len(y), 3)) + y[:, None], y, groups + 5 * seed


@pytest.mark.parametrize(("source_prevalence", "prevalence"), [(0.07, 0.07), (0.4, 0.07)])
def test_class_conditional_sets_cover_rare_class(source_prevalence, prevalence):
    model = AugmentedDAGClassifier(random_state=0).fit(
        *make_binary_sites(0, source_prevalence, 400)
    )
    X, y, groups = make_binary_sites(2, prevalence, 2000)
    members = model.predict_set(X, groups, class_conditional=True)
    assert min(members[y == code, code].mean() for code in (0, 1)) >= 0.85
    assert members.sum(axis=1).mean() < 1.5
    assert model.predict_set(X, groups)[y == 1, 1].mean() < 0.75


def test_class_without_calibration_rows_is_in_every_conditional_set(clf, data):
    X, labels = data[1][0][:90], [7] * 3 + [None] * 87
    members = clf.adapt(X, y=labels).predict_set(X, class_conditional=True)
    assert members.all(axis=0).tolist() == [False, False, False, True]


def test_set_contains_predicted_class_under_class_weights(data):
    X = data[1][0][:90]
    model = AugmentedDAGClassifier(class_weight={2: 50}, random_state=0).fit(*data[0])
    assert model.predict_set(X, coverage=0.01)[np.arange(90), model.predict(X)].all()
    assert model.held_out_["proba_2"].mean() > 0.6


@pytest.mark.parametrize("class_conditional", [False, True])
def test_adapted_copy_gives_sets_row_by_row(clf, data, class_conditional):
    X, options = data[1][0][:90], {"class_conditional": class_conditional}
    assert_array_equal(
        clf.adapt(X).predict_set(X[:5], **options), clf.predict_set(X, **options)[:5]
    )


def test_sets_require_labels_without_held_out_sources(data):
    (X, y, _), new = data
    model = AugmentedDAGClassifier(adaptation="full", random_state=0).fit(X, y, np.zeros(len(y)))
    assert model.held_out_.shape == (0, 5)
    with pytest.raises(ValueError, match="two or more sources"):
        model.predict_set(X)
    members = model.adapt(new[0][:90], y=new[1][:90]).predict_set(new[0])
    assert members[np.arange(len(members)), new[1]].mean() == pytest.approx(0.9, abs=0.07)


@pytest.mark.filterwarnings("error:The y_prob values do not sum to one")
def test_held_out_probabilities_give_the_validation_table(clf):
    losses = [
        log_loss(rows["y"], rows.filter(like="proba_").to_numpy())
        for _, rows in clf.held_out_.groupby("source")
    ]
    assert_allclose(losses, clf.validation_["adapted_log_loss"])
