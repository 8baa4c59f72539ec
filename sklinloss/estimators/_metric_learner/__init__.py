"""Metric learning."""

from ._estimator import MetricLearner

__all__ = ["MetricLearner"]
