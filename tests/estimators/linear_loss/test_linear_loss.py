import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklinloss import LinearLossEstimator
from sklinloss.constraints import Birkhoff, CvxpySet, Fantope
from sklinloss.datasets import corrupt_matrices, make_spiked_matrices
from sklinloss.metrics import subspace_sine


def spiked_rows(n_samples=200, n_features=20, seed=0):
    rng = np.random.RandomState(seed)
    truth = np.repeat([0.5, 0], [4, n_features - 4])
    X = rng.standard_normal((n_samples, n_features))
    return X + 3 * rng.standard_normal((n_samples, 1)) * truth, truth


def test_no_arguments_give_the_leading_eigenvector():
    model = LinearLossEstimator().fit([[2, 1], [1, 2]])
    np.testing.assert_allclose(model.solution_, np.full((2, 2), 0.5))
    np.testing.assert_allclose(model.components_, [[0.5**0.5] * 2])
    np.testing.assert_allclose(model.transform([[1, 1]]), [[2**0.5]])
    assert model.objective_ == pytest.approx(3)


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("n_blocks", [1, "auto"])
@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.ndarray.tolist,
        np.asfortranarray,
        np.triu,
        lambda A: [sparse.coo_matrix(matrix) for matrix in A],
        lambda A: [pd.DataFrame(matrix) for matrix in A],
    ],
)
def test_every_form_of_a_stack_gives_the_same_fit(convert, n_blocks, complex_valued):
    A, _ = make_spiked_matrices(12, 8, complex_valued=complex_valued, random_state=0)
    expected, found = (
        LinearLossEstimator(penalty="l1", n_blocks=n_blocks, random_state=0).fit(data)
        for data in (A, convert(A))
    )
    np.testing.assert_allclose(found.solution_, expected.solution_, atol=1e-8)
    np.testing.assert_allclose(found.transform(convert(A)), expected.transform(A))
    assert found.score(convert(A)) == pytest.approx(expected.score(A))


def test_complex_components_rebuild_the_solution_and_its_gains():
    A, _ = make_spiked_matrices(
        8, 10, n_components=2, complex_valued=True, random_state=0
    )
    model = LinearLossEstimator(Fantope(2)).fit(A)
    V, Z = model.components_, model.solution_
    np.testing.assert_allclose(V.T * model.eigenvalues_ @ V.conj(), Z, atol=1e-12)
    gains = np.einsum("nij,ji->n", A, Z).real
    np.testing.assert_allclose(model.transform(A).sum(axis=1), gains)
    assert model.score(A) == pytest.approx(stats.trim_mean(gains, 0.25))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array, pd.DataFrame])
@pytest.mark.parametrize(
    "constraint", [Fantope(3), CvxpySet(Fantope(3).cvxpy_constraints)]
)
def test_rows_with_no_penalty_are_pca(constraint, convert):
    X = spiked_rows(n_features=8)[0] + 10
    model = LinearLossEstimator(constraint, observations="samples").fit(convert(X))
    pca = PCA(3).fit(X)
    scores = pca.transform(X)
    np.testing.assert_allclose(model.components_, pca.components_, atol=1e-4)
    np.testing.assert_allclose(model.transform(convert(X)), scores, atol=1e-3)
    expected = stats.trim_mean((scores**2).sum(axis=1), 0.25)
    assert model.score(convert(X)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("center", [True, False])
def test_alpha_on_rows_is_the_weight_against_the_second_moment(center):
    X = spiked_rows(n_features=10)[0] + 0.3
    moment = np.cov(X.T, bias=True) if center else X.T @ X / len(X)
    expected = CvxpySet(Fantope().cvxpy_constraints).maximize(
        moment, penalty="l1", alpha=0.4
    )
    model = LinearLossEstimator(
        penalty="l1", alpha=0.4, observations="samples", center=center, random_state=0
    ).fit(X)
    assert model.objective_ == pytest.approx(expected.objective, rel=1e-4)


@pytest.mark.parametrize("penalty", ["l1", "slope"])
def test_robust_sparse_pca_on_rows_ignores_a_decoy(penalty):
    X, truth = spiked_rows()
    X[:20, -3:] += 15
    model = LinearLossEstimator(
        penalty=penalty, alpha=0.6, observations="samples", random_state=0
    )
    assert subspace_sine(model.fit(X).components_, truth) > 0.9
    model.set_params(n_blocks=100).fit(X)
    np.testing.assert_array_equal(model.components_[0] != 0, truth != 0)
    assert np.abs(model.mean_).max() < 0.4


def error_over_clean(model, kind, fraction, n_blocks, **data):
    """The robust fit's mean error, over that of ERM on the clean observations."""
    errors = []
    for seed in range(4):
        A, truth = make_spiked_matrices(random_state=seed, **data)
        A, is_outlier = corrupt_matrices(A, fraction, kind=kind, random_state=seed)
        clean = model.set_params(n_blocks=1, random_state=seed).fit(A[~is_outlier])
        errors.append([subspace_sine(clean.components_, truth)])
        robust = model.set_params(n_blocks=n_blocks).fit(A)
        errors[-1].append(subspace_sine(robust.components_, truth))
    clean, robust = np.mean(errors, axis=0)
    return robust / clean


@pytest.mark.parametrize("penalty", [None, "l1"])
@pytest.mark.parametrize("n_blocks", ["auto", 0.5])
@pytest.mark.parametrize("fraction", [0.05, 0.2])
@pytest.mark.parametrize("kind", ["huge", "decoy", "cancel"])
def test_mom_is_nearly_as_accurate_as_the_clean_data(kind, fraction, n_blocks, penalty):
    model = LinearLossEstimator(penalty=penalty)
    assert error_over_clean(model, kind, fraction, n_blocks) <= 1.2


@pytest.mark.parametrize("kind", ["huge", "decoy", "cancel"])
def test_mom_recovers_a_complex_subspace_from_few_observations(kind):
    data = {"n_observations": 40, "n_features": 20, "n_components": 2, "strength": 5}
    model = LinearLossEstimator(Fantope(2))
    assert (
        error_over_clean(model, kind, 0.2, "auto", complex_valued=True, **data) <= 1.2
    )


def test_one_value_near_overflow_does_not_break_mom():
    A, truth = make_spiked_matrices(random_state=0)
    A[3, 0, 0] = 1e300
    model = LinearLossEstimator(penalty="l1", n_blocks=20, random_state=0).fit(A)
    assert model.inlier_weights_[3] == 0
    assert subspace_sine(model.components_, truth) < 0.2


def test_grid_search_picks_the_robust_model_with_no_scorer():
    A, truth = make_spiked_matrices(90, 20, random_state=0)
    A, _ = corrupt_matrices(A, kind="decoy", random_state=0)
    grid = {"n_blocks": [1, 0.5], "alpha": [0.1, 5.0], "constraint__rank": [1]}
    model = LinearLossEstimator(Fantope(), penalty="l1", random_state=0)
    search = GridSearchCV(model, grid, cv=3).fit(A)
    assert search.best_params_ == {"n_blocks": 0.5, "alpha": 0.1, "constraint__rank": 1}
    assert subspace_sine(search.best_estimator_.components_, truth) < 0.2


def test_a_pipeline_classifies_matrices_by_their_gain():
    A, truth = make_spiked_matrices(60, 15, strength=10, random_state=0)
    y = np.arange(60) % 2
    A[y == 0] -= 10 * truth.T @ truth
    pipeline = make_pipeline(LinearLossEstimator(), LinearDiscriminantAnalysis())
    assert pipeline.fit(A[:40], y[:40]).score(A[40:], y[40:]) == 1


def test_a_rectangular_set_gives_singular_vectors():
    A = np.array([[0.0, 5, 1], [4, 0, 1]])
    model = LinearLossEstimator(Birkhoff()).fit(A)
    np.testing.assert_array_equal(model.solution_, [[0, 1, 0], [1, 0, 0]])
    np.testing.assert_allclose(model.eigenvalues_, [1, 1])
    assert model.transform([A]).sum() == pytest.approx(9)


def test_components_beyond_the_rank_are_zero():
    model = LinearLossEstimator(n_components=2).fit(np.diag([1.0, 3, 2]))
    np.testing.assert_allclose(model.components_, [[0, 1, 0], [0, 0, 0]])
    assert list(model.get_feature_names_out()) == [
        f"linearlossestimator{i}" for i in (0, 1)
    ]


@given(st.integers(0, 10**6), st.integers(-60, 60), st.sampled_from([1, 10]))
def test_the_fit_ignores_the_scale(seed, exponent, n_blocks):
    A, _ = make_spiked_matrices(20, 10, random_state=seed)
    first, second = (
        LinearLossEstimator(
            penalty="l1", alpha=0.2 * scale, n_blocks=n_blocks, random_state=0
        ).fit(scale * A)
        for scale in (1, 10.0**exponent)
    )
    np.testing.assert_allclose(second.solution_, first.solution_, atol=1e-6)


def test_stopping_early_warns_and_reports_the_gap():
    A, _ = make_spiked_matrices(5, random_state=0)
    with pytest.warns(ConvergenceWarning, match="after 1 iterations"):
        model = LinearLossEstimator(penalty="l1", max_iter=1, random_state=0).fit(A)
    assert 1e-4 < model.dual_gap_ < np.inf


@pytest.mark.parametrize(
    "parameters",
    [
        {"constraint": "fantope"},
        {"penalty": "l2"},
        {"alpha": -1},
        {"observations": "rows"},
        {"center": "no"},
        {"n_components": 4},
        {"n_blocks": 2},
    ],
)
def test_an_invalid_parameter_is_named(parameters):
    model = LinearLossEstimator(**parameters)
    with pytest.raises(ValueError, match=f"^{next(iter(parameters))}"):
        model.fit(np.eye(3))
    with pytest.raises(NotFittedError):
        model.solution_  # noqa: B018


def test_rows_given_as_a_matrix_point_to_the_option():
    with pytest.raises(ValueError, match="observations='samples'"):
        LinearLossEstimator().fit(np.ones((5, 3)))


def test_new_data_must_match_the_fitted_shape_and_names():
    frame = pd.DataFrame(np.eye(3), columns=list("abc"))
    model = LinearLossEstimator().fit(frame)
    with pytest.raises(ValueError, match=r"shape \(3, 3\), as in fit"):
        model.score(np.ones((2, 4, 4)))
    with pytest.raises(ValueError, match="feature names"):
        model.score(frame[list("cba")])


def test_too_many_features_are_refused_before_their_covariance_is_formed():
    with pytest.raises(ValueError, match=r"limited to size 10,000.*SparsePCA"):
        LinearLossEstimator(observations="samples").fit(sparse.eye_array(5, 10**6))


@pytest.mark.parametrize("alpha", [0.1, 0.5])
def test_an_alpha_with_no_penalty_is_reported(alpha):
    with pytest.warns(UserWarning, match=f"alpha={alpha} has no effect"):
        LinearLossEstimator(alpha=alpha).fit(np.eye(2))


def test_a_penalty_with_no_alpha_weighs_a_tenth():
    model = LinearLossEstimator(penalty="l1").fit(np.diag([2.0, 1.0]))
    assert model.objective_ == pytest.approx(1.9)
