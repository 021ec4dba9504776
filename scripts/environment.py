"""Make `.venv` and install tunewright into it, once. Needs only Python 3.11+ and a C++ compiler."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LEAN_BUILD = f'-DLLAVA_BUILD=OFF "-DCMAKE_PROJECT_llama.cpp_INCLUDE={(ROOT / "scripts/lean-llama.cmake").as_posix()}"'


def install(target: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("tunewright needs Python 3.11 or later. Run this with a newer python3.")
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + f"{ROOT} {target}".encode()).hexdigest()[:16]
    stamp = VENV / f"installed-{digest}"
    if stamp.exists():
        return
    print(
        "Installing into .venv. The first time, this compiles llama.cpp for your processor, "
        "which is silent and takes 2 to 5 minutes on 2 cores.",
        file=sys.stderr,
    )
    venv.create(VENV, with_pip=True)
    settings = {**os.environ, "CMAKE_ARGS": f"{LEAN_BUILD} {os.environ.get('CMAKE_ARGS', '')}"}
    if subprocess.call([PYTHON, "-m", "pip", "install", "-q", "-e", target], cwd=ROOT, env=settings, stdout=sys.stderr):
        sys.exit("The installation failed; see above. Check that a C++ compiler is installed, and run this again.")
    stamp.touch()


def run(*arguments: str) -> None:
    """Hand over to the environment's Python, so that Ctrl-C and the exit code are its own."""
    command = [str(PYTHON), *arguments]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)
