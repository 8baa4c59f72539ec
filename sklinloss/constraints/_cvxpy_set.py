"""A set that the user states in cvxpy."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from .._validation._parameters import InvalidParameterError, check_option
from ._base import Constraint

if TYPE_CHECKING:
    import cvxpy as cp


class CvxpySet(Constraint):
    """The matrices that meet a list of cvxpy constraints.

    The constraints are compiled once for a fit, and SCS starts each solve from the last
    one. The solution is feasible, and its bound true, up to SCS's accuracy, which is a
    hundredth of ``tol``. An empty set or an unbounded problem raises a ``ValueError``
    that says which it is. Each constraint may be written in any units. If one of them
    mixes very large and very small numbers, SCS may stop short, and the fit warns:
    bound ``cp.norm(Z, "fro")`` rather than ``cp.sum_squares(Z)``, for example.

    Parameters
    ----------
    build : callable
        Takes the cvxpy variable ``Z``, which has the shape of ``A`` and is complex if
        ``A`` is, and returns a list of convex constraints. A lambda cannot be pickled:
        use a module's function for a model that you will save.
    hermitian : bool, default=True
        Whether ``Z`` is symmetric or Hermitian. If not, ``A`` is taken as it is and may
        be rectangular.

    Examples
    --------
    The best direction in which no coordinate holds more than half of the weight:

    >>> import cvxpy as cp
    >>> import numpy as np
    >>> from sklinloss.constraints import CvxpySet
    >>> spread = CvxpySet(lambda Z: [Z >> 0, cp.trace(Z) == 1, cp.diag(Z) <= 0.5])
    >>> round(spread.maximize(np.diag([3.0, 2.0, 1.0])).objective, 3)
    2.5
    """

    allows_complex = True

    def __init__(
        self, build: "Callable[[cp.Variable], object]", *, hermitian: bool = True
    ) -> None:
        self.build = build
        self.hermitian = hermitian

    def _check_problem(self, shape: tuple[int, int]) -> None:
        check_option(self.hermitian, "hermitian", (True, False))
        if not callable(self.build):
            raise InvalidParameterError(
                "build must be a function from the cvxpy variable to a list of "
                f"constraints; got {self.build!r}."
            )

    def cvxpy_constraints(self, Z: "cp.Variable") -> "list[cp.Constraint]":
        import cvxpy as cp

        built = self.build(Z)
        constraints = []
        for constraint in built if isinstance(built, list | tuple) else [built]:
            if not isinstance(constraint, cp.Constraint):
                raise InvalidParameterError(
                    f"build must return cvxpy constraints; got {constraint!r}."
                )
            if not constraint.is_dcp():
                raise InvalidParameterError(
                    "build must return constraints that are convex by cvxpy's rules "
                    f"(DCP); {constraint} is not."
                )
            constraints.append(constraint)
        return constraints
