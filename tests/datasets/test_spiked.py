import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklinloss.datasets import corrupt_rows, make_spiked_covariance


@pytest.mark.parametrize(
    "options", [{}, {"df": 8}, {"df": 8, "tails": "cells"}], ids=str
)
def test_rows_have_the_stated_covariance(options):
    X, V = make_spiked_covariance(
        100_000,
        6,
        n_components=2,
        n_nonzero=3,
        strength=[4, 2],
        random_state=0,
        **options,
    )
    assert_allclose(V @ V.T, np.eye(2))
    assert_allclose(np.cov(X.T), np.eye(6) + V.T * [4, 2] @ V, atol=0.06)


@pytest.mark.parametrize(
    "kind, norm",
    [("huge", 100), ("decoy", 1), ("tilt", 1), ("shift", 2**0.5), ("sentinel", 3162)],
)
def test_only_the_flagged_rows_change_and_by_the_stated_size(kind, norm):
    X = np.random.default_rng(0).normal(size=(200, 100))
    corrupted, bad = corrupt_rows(X, 0.1, kind=kind, random_state=0)
    assert bad.sum() == 20
    assert_array_equal((corrupted != X).any(axis=1), bad)
    assert_allclose(np.linalg.norm(corrupted[bad], axis=1).mean() / 10, norm, rtol=0.05)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="n_nonzero"):
        make_spiked_covariance(10, 10, n_components=2, n_nonzero=6)
    with pytest.raises(ValueError, match="strength"):
        make_spiked_covariance(strength=[1, 2])
    with pytest.raises(ValueError, match="fraction"):
        corrupt_rows(np.eye(3), 1.5)
