"""Code that needs a process of its own, for limits, signals and forks."""

import subprocess
import sys
import textwrap

# Far beyond any script. It only keeps a hang from stalling the suite.
HANG_SECONDS = 300
PRELUDE = """
import math, os, resource, signal, sys, threading
import numpy as np
from scipy import sparse
import maskopt
rng = np.random.default_rng(0)
scores = np.random.default_rng(0).standard_normal((600, 500))
"""


def run_script(body):
    """Runs code in a new interpreter, which must succeed in silence, and returns what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(body)],
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
