"""Run the `tunewright` command from a checkout, installing it first if need be."""

import sys

from environment import install, run

install(".")
run("-m", "tunewright", *sys.argv[1:])
