"""The separating metrics and their solver."""

from ._set import SeparatingMetrics

__all__ = ["SeparatingMetrics"]
