"""Checks of parameters and data, with errors that name the argument and the cause."""
