"""The compiled kernels run where numba can write no cache, as in many containers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import sklinloss

FITS = """
import numba, numpy as np, sklinloss.metrics
from sklinloss import AngularSynchronization, CommunityDetection, MaxCut

try:
    numba.njit(cache=True)(sklinloss.metrics.angle_error)
except RuntimeError as error:
    print(error)

ring = np.roll(np.eye(6), 1, axis=1)
sides = MaxCut(random_state=0).fit_predict(ring + ring.T)
assert (sides != np.roll(sides, 1)).all()

cliques = np.kron(np.eye(2), np.ones((5, 5))) + np.eye(10, k=5) + np.eye(10, k=-5)
groups = CommunityDetection(2, random_state=0).fit_predict(cliques)
assert list(groups == groups[0]) == [True] * 5 + [False] * 5

phases = np.exp(1j * np.arange(6.0))
offsets = (ring + ring.T) * np.outer(phases, phases.conj())
angles = AngularSynchronization(random_state=0).fit(offsets).angles_
assert sklinloss.metrics.angle_error(angles, np.arange(6.0)) < 1e-3
"""


def test_graph_estimators_run_with_nowhere_to_cache_their_kernels(tmp_path):
    package = tmp_path / "sklinloss"
    source = Path(sklinloss.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions would not stop root, but a file in the place of a folder does.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    home = str(package / "__pycache__" / "home")
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], home)
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", FITS],
        cwd=tmp_path,
        env=os.environ | blocked | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "cannot cache function" in done.stdout
