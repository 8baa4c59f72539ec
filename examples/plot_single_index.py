"""
Single-index regression without knowing the link
================================================

The response depends on 5 of 300 features, through a link that we do not name. A lasso
sees only the linear part of a link. The single-index regressor finds the features and
draws the link. We then try it on real data.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LassoCV
from sklearn.model_selection import train_test_split

from sklinloss import SparseSingleIndexRegressor
from sklinloss.datasets import make_single_index

problems = {
    f"link: {link}": make_single_index(2000, 300, link=link, random_state=0)[:2]
    for link in ("tanh", "abs")
}
problems["diabetes"] = load_diabetes(return_X_y=True)

figure, axes = plt.subplots(1, 3, figsize=(10, 3.8), layout="constrained")
for ax, (name, (X, y)) in zip(axes, problems.items()):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    model = SparseSingleIndexRegressor().fit(X_train, y_train)
    lasso = LassoCV().fit(X_train, y_train)

    index = model.transform(X_test)
    grid = np.linspace(index.min(), index.max(), 200)[:, None]
    ax.scatter(index, y_test, s=8, alpha=0.5, label="held-out rows")
    ax.plot(grid, model.link(grid), color="C1", label="learned link")
    ax.set_xlabel(f"index, on {np.count_nonzero(model.coef_)} of {X.shape[1]} features")
    ax.set_title(
        f"{name}\n$R^2$ {model.score(X_test, y_test):.2f}, "
        f"lasso {lasso.score(X_test, y_test):.2f}"
    )
axes[0].set_ylabel("response")
axes[1].legend()
plt.show()

# %%
# Conclusion
# ----------
# The gain over the lasso grows with the bend of the link, and for an even link the
# lasso finds nothing. On the diabetes data the link is close to a line, so the index is
# little more than a short linear model.
