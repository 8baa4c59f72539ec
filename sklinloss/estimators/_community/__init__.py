"""Community detection."""

from ._estimator import CommunityDetection

__all__ = ["CommunityDetection"]
