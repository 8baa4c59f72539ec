"""The Birkhoff polytope and its solver."""

from ._set import Birkhoff

__all__ = ["Birkhoff"]
