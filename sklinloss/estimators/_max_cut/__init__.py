"""Max-Cut."""

from ._estimator import MaxCut

__all__ = ["MaxCut"]
