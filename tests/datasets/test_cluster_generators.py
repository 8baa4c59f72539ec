"""The generators of communities and of variable clusters follow their models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklinloss.datasets import make_communities, make_variable_clusters


@pytest.mark.parametrize(("p_in", "p_out"), [(0.7, 0.1), (0.1, 0.6), (1, 0)])
def test_edges_have_the_stated_probabilities(p_in, p_out):
    A, labels = make_communities([200, 100], p_in=p_in, p_out=p_out, random_state=0)
    A, same = A.toarray(), labels[:, None] == labels
    assert_array_equal(A, A.T)
    assert A.trace() == 0
    assert np.bincount(labels).tolist() == [200, 100]
    assert A[np.triu(same, 1)].mean() == pytest.approx(p_in, abs=0.015)
    assert A[~same].mean() == pytest.approx(p_out, abs=0.015)


def test_a_degree_exponent_spreads_the_degrees():
    even, uneven = (
        make_communities([500], p_in=0.05, degree_exponent=exponent, random_state=0)[0]
        for exponent in (None, 2.5)
    )
    assert uneven.sum(axis=0).std() > 3 * even.sum(axis=0).std()


def test_variables_have_the_block_covariance():
    X, labels = make_variable_clusters(
        50_000, 6, correlation=0.3, noise=0.5, random_state=0
    )
    expected = np.where(labels[:, None] == labels, 1, 0.3) + 0.25 * np.eye(6)
    assert_allclose(np.cov(X.T), expected, atol=0.04)


@pytest.mark.parametrize(
    ("generator", "name", "value"),
    [
        (make_communities, "sizes", [3, 0]),
        (make_communities, "p_in", 1.5),
        (make_communities, "n_adversarial", 1),
        (make_variable_clusters, "n_clusters", 31),
        (make_variable_clusters, "noise_ratio", 0.5),
    ],
)
def test_bad_arguments_are_named(generator, name, value):
    with pytest.raises(ValueError, match=name):
        generator(**{name: value})
