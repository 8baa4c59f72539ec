"""One private module per estimator. Import the classes from :mod:`sklinloss`."""
