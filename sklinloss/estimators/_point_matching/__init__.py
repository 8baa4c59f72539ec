"""Point matching."""

from ._estimator import PointMatching

__all__ = ["PointMatching"]
