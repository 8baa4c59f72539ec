"""Variable clustering."""

from ._estimator import VariableClustering

__all__ = ["VariableClustering"]
