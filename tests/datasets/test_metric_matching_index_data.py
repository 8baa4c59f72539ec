import numpy as np
import pytest
from scipy.spatial.distance import pdist

from sklinloss.datasets import make_metric_classes, make_point_clouds, make_single_index


def test_metric_classes_have_the_stated_geometry():
    X, y = make_metric_classes(30_000, 4, separation=6, nuisance=3, random_state=0)
    centers = np.array([X[y == label].mean(axis=0) for label in range(3)])
    np.testing.assert_allclose(pdist(centers), 6, atol=0.1)
    variances = np.linalg.eigvalsh(np.cov((X - centers[y]).T))
    np.testing.assert_allclose(variances, [1, 1, 1, 9], rtol=0.05)


def test_point_clouds_differ_by_the_stated_noise():
    X, Y, matching = make_point_clouds(noise=0.1, n_extra=7, n_scans=20, random_state=0)
    assert Y.shape == (20, 107, 3)
    assert np.std(X - Y[:, matching]) == pytest.approx(0.1 * np.sqrt(2), rel=0.05)
    with pytest.raises(ValueError, match="needs n_scans"):
        make_point_clouds(contamination=0.1)


def test_single_index_data_follow_the_link_and_the_correlation():
    X, y, coef = make_single_index(
        20_000, 6, link=np.sin, correlation=0.5, random_state=0
    )
    assert np.std(y - np.sin(X @ coef)) == pytest.approx(0.2, rel=0.05)
    np.testing.assert_allclose(np.cov(X.T)[2], 0.5 ** abs(np.arange(6) - 2), atol=0.04)


@pytest.mark.parametrize(
    ("make", "part", "options"),
    [
        (make_metric_classes, 0, {}),
        (make_point_clouds, 1, {"n_scans": 10}),
        (make_single_index, 1, {}),
    ],
)
def test_contamination_changes_only_its_share(make, part, options):
    clean = make(random_state=0, **options)[part]
    dirty = make(random_state=0, contamination=0.2, **options)[part]
    assert (clean != dirty).reshape(len(clean), -1).any(axis=1).mean() == 0.2
