import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklinloss.constraints import SeparatingMetrics
from sklinloss.penalties import L1, Slope


def make_problem(seed, size=4, n_pairs=12):
    rng = np.random.default_rng(seed)
    similar = rng.normal(size=(10, size))
    return similar.T @ similar, rng.normal(size=(n_pairs, size))


def total_distance(Z, E):
    return np.sqrt(np.einsum("ij,jk,ik->i", E, Z, E).clip(0)).sum()


def reference(S, E, penalty=None, alpha=0):
    """The problem is homogeneous, so it is solved at a scale that suits Clarabel."""
    Z = cp.Variable(S.shape, PSD=True)
    cost = cp.sum(cp.multiply(S, Z)) + (
        alpha * penalty.cvxpy_expression(Z) if penalty else 0
    )
    apart = cp.sum(cp.sqrt(cp.sum(cp.multiply(E @ Z, E), axis=1))) >= len(E)
    return -cp.Problem(cp.Minimize(cost), [apart]).solve("CLARABEL") / len(E) ** 2


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 15))
def test_objective_and_bound_enclose_the_optimum_of_cvxpy(seed, size, n_pairs):
    S, E = make_problem(seed, size, n_pairs)
    optimum = reference(S, E)
    solution = SeparatingMetrics(E).maximize(-S, tol=1e-7)
    Z = solution.to_matrix()
    assert total_distance(Z, E) == pytest.approx(1)
    assert solution.objective == pytest.approx(-np.vdot(S, Z))
    assert solution.objective == pytest.approx(optimum, rel=1e-5)
    early = SeparatingMetrics(E).maximize(-S, max_iter=2)
    assert early.objective <= optimum * (1 - 1e-5)
    assert early.bound >= optimum * (1 + 1e-5)


@pytest.mark.parametrize("n_pairs", [12, 300])
@pytest.mark.parametrize("penalty", [L1(), Slope()])
def test_penalised_problems_match_cvxpy(penalty, n_pairs):
    S, E = make_problem(0, n_pairs=n_pairs)
    solution = SeparatingMetrics(E).maximize(-S, penalty=penalty, alpha=3)
    assert solution.objective == pytest.approx(reference(S, E, penalty, 3), rel=1e-3)
    assert total_distance(solution.to_matrix(), E) == pytest.approx(1, abs=1e-3)


def test_the_units_of_the_features_do_not_change_the_optimum():
    S, E = make_problem(1)
    units = np.array([1e-30, 1, 1e9, 1e40])
    scaled = SeparatingMetrics(E * units).maximize(-S * np.outer(units, units))
    assert scaled.objective == pytest.approx(reference(S, E), rel=2e-4)


@pytest.mark.parametrize("unit", [1, 1e-12])
def test_a_direction_that_costs_nothing_is_used(unit):
    E = np.array([[1.0, unit], [2.0, 0.0]])
    solution = SeparatingMetrics(E).maximize(np.diag([-1.0, 0.0]))
    assert solution.objective == solution.gap == 0
    np.testing.assert_allclose(solution.to_matrix(), np.diag([0, unit**-2]))


@pytest.mark.parametrize(
    ("differences", "A", "message"),
    [
        ([[1, 0]], np.eye(2), "unbounded"),
        ([[1, 0]], [[-1, 2], [2, -1]], "unbounded"),
        ([[0, 0]], -np.eye(2), "all zero"),
        ([[1, 0, 0]], -np.eye(2), "one column per row"),
        ([[1, np.nan]], -np.eye(2), "differences contains NaN"),
    ],
)
def test_impossible_problems_are_named(differences, A, message):
    with pytest.raises(ValueError, match=message):
        SeparatingMetrics(differences).maximize(A)
