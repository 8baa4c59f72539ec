"""
The l1 penalty against SLOPE
============================

The l1 penalty charges every loading alike. SLOPE charges the largest the most and each
further one less, so its threshold falls as the support grows. This example follows both
along ``alpha``, for a component with few features and for one with many.
"""

# %%
# Error along the path
# --------------------
import matplotlib.pyplot as plt
import numpy as np

from sklinloss import sparse_pca_path
from sklinloss.datasets import make_spiked_covariance
from sklinloss.metrics import subspace_sine

alphas = np.geomspace(6, 0.4, 16)


def errors(n_nonzero, penalty, seed):
    X, truth = make_spiked_covariance(
        200, 300, n_nonzero=n_nonzero, strength=6, random_state=seed
    )
    path = sparse_pca_path(X, alphas=alphas, penalty=penalty)
    return [subspace_sine(row, truth) if row.any() else 1 for row in path.components]


figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for ax, n_nonzero in zip(axes, [5, 60]):
    for penalty in ["l1", "slope"]:
        mean = np.mean([errors(n_nonzero, penalty, seed) for seed in range(10)], axis=0)
        ax.plot(alphas, mean, "o-", label=penalty)
        print(
            f"{n_nonzero:2} features, {penalty:5}: least error {mean.min():.3f} "
            f"at alpha={alphas[mean.argmin()]:.1f}"
        )
    ax.set(xscale="log", xlabel="alpha", title=f"{n_nonzero} of 300 features in use")
    ax.set_xticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
    ax.minorticks_off()
axes[0].set(ylabel="Sine of the angle to the truth")
axes[0].legend(title="penalty")
plt.show()

# %%
# Conclusion
# ----------
# Once tuned, the two penalties reach much the same error. SLOPE needs a larger
# ``alpha``, and loses less when ``alpha`` is too large for a wide support. Start with
# l1, and tune ``alpha`` with either.
