"""Run the tests, installing what they need first. Arguments go to pytest."""

import os
import sys

from environment import ROOT, install, run

install(".[dev]")
os.chdir(ROOT)
run("-m", "pytest", "-q", *sys.argv[1:])
