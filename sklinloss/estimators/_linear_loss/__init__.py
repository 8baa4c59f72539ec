"""The estimator for any convex set."""

from ._estimator import LinearLossEstimator

__all__ = ["LinearLossEstimator"]
