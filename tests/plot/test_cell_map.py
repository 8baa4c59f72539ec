import numpy as np
import pandas as pd
import pytest

from sklinloss import MaxCut, SparsePCA, VariableClustering
from sklinloss.datasets import make_spiked_covariance
from sklinloss.plot import CellMapDisplay, OutlierMapDisplay


@pytest.mark.parametrize("kind", [SparsePCA, VariableClustering])
def test_the_map_names_the_wild_cells_of_a_frame(kind):
    X, _ = make_spiked_covariance(200, 40, random_state=0)
    X[[4, 4, 90, 90], [2, 30, 2, 3]] = 50, -50, np.nan, 70
    X[150] *= 100
    frame = pd.DataFrame(X).add_prefix("$q").rename(index="r{}".format)
    model = kind(2, n_blocks="auto").fit(frame)
    display = CellMapDisplay.from_estimator(model, frame, max_samples=3, max_features=3)
    labels = display.ax_.get_yticklabels() + display.ax_.get_xticklabels()
    names = " ".join(label.get_text() for label in labels)
    assert names == "r4 r90 r150 $q2 $q3 $q30"
    assert display.im_.get_array().tolist() == [[3, 0, 2], [1, 3, 0], [4, 4, 4]]
    with pytest.raises(ValueError, match="table that was fitted"):
        CellMapDisplay.from_estimator(model, frame[:10])


def test_an_estimator_without_cells_is_refused():
    A = 1 - np.eye(3)
    with pytest.raises(TypeError, match="outlier_cells_"):
        CellMapDisplay.from_estimator(MaxCut().fit(A), A)


def test_the_outlier_map_flags_what_predict_does_in_any_batch():
    X, _ = make_spiked_covariance(300, 20, random_state=0)
    model = SparsePCA(1).fit(X)
    for batch in (X + 3, X[:1], X):
        flagged = OutlierMapDisplay.from_estimator(model, batch).is_outlier_
        assert np.array_equal(flagged, model.predict(batch) == -1)
    assert OutlierMapDisplay.from_estimator(model, X + 3).is_outlier_.all()
