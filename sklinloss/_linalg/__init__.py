"""Numerical helpers with no knowledge of sets or estimators."""
