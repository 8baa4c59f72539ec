import numpy as np
import pytest
from scipy import stats

from sklinloss.datasets import corrupt_matrices, make_spiked_matrices


@pytest.mark.parametrize("complex_valued", [False, True])
def test_the_mean_is_the_planted_projector_and_the_noise_has_its_scale(complex_valued):
    A, V = make_spiked_matrices(
        4000,
        12,
        n_components=2,
        noise=0.5,
        complex_valued=complex_valued,
        random_state=0,
    )
    np.testing.assert_allclose(V @ V.conj().T, np.eye(2), atol=1e-12)
    assert list((V != 0).sum(axis=1)) == [5, 5]
    np.testing.assert_allclose(A, A.conj().swapaxes(1, 2), atol=1e-12)
    np.testing.assert_allclose(A.mean(axis=0), 3 * V.T @ V.conj(), atol=0.05)
    assert A[:, 0, 1].std() == pytest.approx(0.5, rel=0.05)


def test_degrees_of_freedom_give_student_entries():
    A, _ = make_spiked_matrices(
        3000, 5, strength=0, degrees_of_freedom=3, random_state=0
    )
    assert stats.kstest(A[:, 0, 1], stats.t(3).cdf).pvalue > 0.01


@pytest.mark.parametrize("kind", ["huge", "decoy", "cancel"])
def test_outliers_remove_the_signal_from_the_mean_and_spare_the_rest(kind):
    A, V = make_spiked_matrices(random_state=0)
    A.flags.writeable = False
    corrupted, is_outlier = corrupt_matrices(A, 0.15, kind=kind, random_state=0)
    np.testing.assert_array_equal((corrupted != A).any(axis=(1, 2)), is_outlier)
    assert is_outlier.sum() == 15
    values, vectors = np.linalg.eigh(corrupted.mean(axis=0))
    assert abs(V[0] @ vectors[:, -1]) < 0.6 or values[-1] < 1e-12
    np.testing.assert_array_equal(corrupt_matrices(A, 0, kind=kind)[0], A)


def test_invalid_arguments_are_named():
    with pytest.raises(ValueError, match="n_nonzero"):
        make_spiked_matrices(5, 10, n_components=3, n_nonzero=4)
    with pytest.raises(ValueError, match="square"):
        corrupt_matrices(np.ones((2, 3, 4)))
    with pytest.raises(ValueError, match="kind"):
        corrupt_matrices(np.ones((2, 3, 3)), kind="large")
