"""The Fantope and its solver."""

from ._set import Fantope

__all__ = ["Fantope"]
