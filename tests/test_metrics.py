import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from sklinloss import metrics

seeds = st.integers(0, 10**6)
TURNS = np.linspace(0, 2 * np.pi, 20001)[:, None]


@given(seeds, st.sampled_from([1e-200, 1.0, 1e200]))
def test_sign_invariant_error_takes_the_better_sign(seed, scale):
    estimate, truth = np.random.default_rng(seed).normal(size=(2, 5))
    expected = min(np.linalg.norm(s * estimate - truth) for s in (-1, 1))
    error = metrics.sign_invariant_error(scale * estimate[None], scale * truth)
    assert error == pytest.approx(expected / np.linalg.norm(truth))


@given(seeds)
def test_phase_invariant_error_matches_a_search_over_phases(seed):
    estimate, truth = np.random.default_rng(seed).normal(size=(2, 8)).view(complex)
    expected = np.linalg.norm(np.exp(1j * TURNS) * estimate - truth, axis=1).min()
    error = metrics.phase_invariant_error(estimate, truth)
    assert error == pytest.approx(expected / np.linalg.norm(truth), rel=1e-5)


def test_tiny_errors_are_not_lost_to_cancellation():
    error = metrics.phase_invariant_error([1j, 1e-13j], [1, 0])
    assert error == pytest.approx(1e-13, rel=1e-6, abs=0)
    assert metrics.angle_error([-1e-12, 1e-12], [0, 0]) < 2e-12


@given(seeds, st.sampled_from([0.1, 1.0, 10.0]))
def test_angle_error_matches_a_search_over_shifts(seed, noise):
    truth, errors = np.random.default_rng(seed).normal(size=(2, 7))
    wrapped = np.angle(np.exp(1j * (noise * errors + TURNS)))
    expected = np.sqrt((wrapped**2).mean(axis=1).min())
    error = metrics.angle_error(truth + noise * errors + seed, truth)
    assert error == pytest.approx(expected, rel=1e-4)


@given(seeds)
def test_subspace_sine_agrees_with_scipy(seed):
    first, second = np.random.default_rng(seed).normal(size=(2, 3, 8))
    expected = np.sin(subspace_angles(first.T, second.T).max())
    assert metrics.subspace_sine(first, second) == pytest.approx(expected)


@pytest.mark.parametrize("components", [[[1, 0, 0], [0, 0, 0]], np.zeros((2, 3))])
def test_a_missing_component_is_a_full_error(components):
    assert metrics.subspace_sine(components, np.eye(3)[:2]) == pytest.approx(1)


def test_robust_r2_is_r2_on_gaussian_data_and_ignores_wild_responses():
    X, noise = np.random.default_rng(0).normal(size=(2, 20000, 1))
    y = (X + 0.5 * noise).ravel()
    model = LinearRegression().fit(X, y)
    expected = r2_score(y, model.predict(X))
    assert metrics.robust_r2_scorer(model, X, y) == pytest.approx(expected, abs=0.02)
    y[:4000] = 1e300
    assert metrics.robust_r2_scorer(model, X, y) == pytest.approx(expected, abs=0.05)


def test_robust_r2_of_a_constant_response_is_finite():
    assert metrics.robust_r2_score([2, 2, 2], [2, 2, 2]) == 1
    assert metrics.robust_r2_score([2, 2, 2], [1, 2, 3]) == 0


@pytest.mark.parametrize(
    ("metric", "arguments", "message"),
    [
        (metrics.sign_invariant_error, ([1j], [1]), "estimate must be real"),
        (metrics.sign_invariant_error, ([1, 2], [1, 2, 3]), "same shape"),
        (metrics.phase_invariant_error, ([1], [0]), "truth is zero"),
        (metrics.angle_error, ([0], [np.nan]), "truth contains NaN"),
        (metrics.subspace_sine, ([1, 0], [1, 0, 0]), "number of features"),
        (metrics.subspace_sine, ([1, 0], [0, 0]), "truth is zero"),
    ],
)
def test_bad_input_is_named(metric, arguments, message):
    with pytest.raises(ValueError, match=message):
        metric(*arguments)
