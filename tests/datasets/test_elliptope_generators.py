import numpy as np
import pytest

from sklinloss.datasets import (
    make_phase_retrieval,
    make_planted_cut,
    make_synchronization,
    offsets_to_matrix,
)


def test_planted_cut_has_the_edge_probabilities_asked_for():
    A, labels = make_planted_cut(10, n_observations=1000, random_state=0)
    expected = np.where(labels[:, None] == labels, 0.1, 0.4) * (1 - np.eye(10))
    np.testing.assert_allclose(A.mean(axis=0), expected, atol=0.06)
    assert set(np.unique(A)) == {0, 1}


def test_synchronization_has_the_density_and_noise_asked_for():
    A, angles = make_synchronization(300, density=0.3, noise=0.2, random_state=0)
    rows, columns = A.nonzero()
    errors = np.angle(A[rows, columns] * np.exp(1j * (angles[columns] - angles[rows])))
    assert len(rows) / 300**2 == pytest.approx(0.3, abs=0.01)
    assert errors.std() == pytest.approx(0.2, rel=0.03)
    np.testing.assert_allclose(np.abs(A[rows, columns]), 1)


@pytest.mark.parametrize("generator", [make_planted_cut, make_synchronization])
def test_sparse_output_holds_the_same_graphs(generator):
    dense, _ = generator(9, n_observations=3, random_state=0)
    listed, _ = generator(9, n_observations=3, sparse_output=True, random_state=0)
    np.testing.assert_array_equal([A.toarray() for A in listed], dense)
    with pytest.raises(ValueError, match="sparse_output=True"):
        generator(10**6)


@pytest.mark.parametrize("real", [False, True])
def test_magnitudes_have_unit_power_and_the_noise_asked_for(real):
    B, y, coef = make_phase_retrieval(
        5000, 4, n_repeats=3, noise=0.3, real=real, random_state=0
    )
    exact = np.abs(B @ coef)[:, None]
    assert np.mean(exact**2) == pytest.approx(1, abs=0.06)
    assert (y - exact).std() == pytest.approx(0.3, rel=0.03)


def test_offsets_add_up_in_either_order():
    A = offsets_to_matrix([(0, 1), (1, 0)], [0.5, -0.5], [1, 2], n_nodes=3)
    expected = np.zeros((3, 3), complex)
    expected[0, 1], expected[1, 0] = 3 * np.exp(0.5j), 3 * np.exp(-0.5j)
    np.testing.assert_allclose(A.toarray(), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([(0, 0)], [1]), "self-loop"),
        (([(0, 1.5)], [1]), "integers"),
        (([(0, 1)], [1, 2]), "offsets must hold one value per pair"),
        (([(0, 1)], [1], [-1]), "weights must not be negative"),
    ],
)
def test_bad_edge_lists_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        offsets_to_matrix(*arguments)
