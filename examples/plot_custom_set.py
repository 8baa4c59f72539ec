"""
A new problem in a few lines of cvxpy
=====================================

Split the 30 measurements of the breast cancer data into two groups of equal size, each
as correlated as possible, when some records were entered wrongly. No estimator of the
package does that, but it is a linear gain over a convex set.
"""

# %%
# The set
# -------
# For labels :math:`s_i = \pm 1`, the matrix :math:`Z = s s^T` is positive semidefinite
# with a unit diagonal, and its columns sum to zero if the groups have the same size.
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import quantile_transform

from sklinloss import LinearLossEstimator
from sklinloss.constraints import CvxpySet


def bisection(Z):
    return [Z >> 0, cp.diag(Z) == 1, cp.sum(Z, axis=0) == 0]


# %%
# The data
# --------
# The measurements are skewed, so they become normal scores. In one record in twenty,
# every other measurement is then far too large.
clean = quantile_transform(
    load_breast_cancer().data, n_quantiles=200, output_distribution="normal"
)
X = clean.copy()
X[::20, ::2] += 15

# %%
# Three fits
# ----------
# The variables are ordered by the fit to the clean records.
fits = {
    "ERM, clean records": (clean, 1),
    "ERM, wrong records": (X, 1),
    "MOM, wrong records": (X, 0.5),
}
figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
for ax, (title, (data, n_blocks)) in zip(axes, fits.items()):
    model = LinearLossEstimator(
        CvxpySet(bisection), observations="samples", n_blocks=n_blocks, random_state=0
    ).fit(data)
    leading = model.components_[0]
    groups = leading > np.median(leading)
    if data is clean:
        order, reference = np.argsort(leading), groups
    moved = min((groups != reference).sum(), (groups == reference).sum())
    Z = model.solution_[np.ix_(order, order)]
    image = ax.imshow(Z, cmap="RdBu_r", vmin=-1, vmax=1)
    ax.set(title=title, xlabel=f"{moved} variables change group", xticks=[], yticks=[])
figure.colorbar(image, ax=axes, label="entry of the solution", shrink=0.8)
plt.show()

# %%
# Conclusion
# ----------
# Three constraints were all that the problem needed. ERM groups the variables by the
# pattern of the wrong records. The same set with ``n_blocks`` recovers the clean
# records' groups, but for a few variables that lie between the two.
