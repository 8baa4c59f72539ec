"""Sparse single-index regression."""

from ._estimator import SparseSingleIndexRegressor

__all__ = ["SparseSingleIndexRegressor"]
