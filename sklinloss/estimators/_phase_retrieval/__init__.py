"""Phase retrieval."""

from ._estimator import PhaseRetrieval

__all__ = ["PhaseRetrieval"]
