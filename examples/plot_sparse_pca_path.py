"""
Choosing alpha along the path
=============================

Ten of 200 features share a signal, and there are only 120 rows. A small ``alpha`` lets
noise into the component, and a large one cuts into the signal.
:class:`~sklinloss.SparsePCACV` finds the value in between from held-out rows. The data
are generated, so that the choice can be checked against the truth.
"""

# %%
# Cross-validation and the path
# -----------------------------
import matplotlib.pyplot as plt

from sklinloss import SparsePCACV, sparse_pca_path
from sklinloss.datasets import make_spiked_covariance
from sklinloss.metrics import subspace_sine
from sklinloss.plot import RegularizationPathDisplay

X, truth = make_spiked_covariance(120, 200, n_nonzero=10, random_state=0)
model = SparsePCACV(alphas=25, n_blocks=1).fit(X)
path = sparse_pca_path(X, alphas=model.alphas_)
errors = [subspace_sine(components, truth) for components in path.components]

figure, axes = plt.subplots(3, figsize=(7, 7.5), sharex=True, layout="constrained")
RegularizationPathDisplay.from_estimator(model, X, n_labels=10, ax=axes[0])
axes[0].get_legend().remove()
axes[0].set(xlabel="", title="The dashed line is the chosen alpha")
axes[1].plot(model.alphas_, model.scores_[0].mean(axis=1), "o-")
axes[1].set(ylabel="Held-out score")
axes[2].plot(path.alphas, errors, "o-")
axes[2].set(ylabel="Sine of the angle to the truth", xlabel="alpha", ylim=(0, None))
for ax in axes[1:]:
    ax.axvline(model.alpha_, color="black", linestyle="--", linewidth=1)
plt.show()

# %%
print(f"Error at the chosen alpha: {subspace_sine(model.components_, truth):.2f}")
print(f"Least error on the path: {min(errors):.2f}")
print(f"Error at the smallest alpha: {errors[-1]:.2f}")

# %%
# Conclusion
# ----------
# The grey noise loadings vanish as ``alpha`` grows, while the ten coloured ones last.
# The held-out score never sees the truth. The sparsest model that scores about as well
# as the best lies close to where the error is least.
