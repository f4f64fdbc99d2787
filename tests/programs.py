"""Programs that some slow tests need, and octdx as its users install it."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.running import succeed

CHECKOUT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


def program(name):
    """Its path. Without it the test is skipped, except in .ci/run."""
    if path := shutil.which(name):
        return path
    missing = pytest.fail if os.environ.get("OCTDX_REQUIRE_PROGRAMS") else pytest.skip
    return missing(f"{name} is not on the PATH")


def copy_package(folder):
    """The package's files as they are now, committed or not."""
    for name in ("octdx", "flows"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


def install(package, folder):
    """The programs of a new environment, which has only the dependencies that the package declares."""
    programs, pins = folder / "venv/bin", CHECKOUT / "deploy/requirements.txt"
    succeed("venv", "--python", sys.executable, programs.parent, program=UV)
    succeed("pip", "install", "--python", programs / "python", "--constraint", pins, package, program=UV)
    return programs


def install_wheel(folder):
    source = copy_package(folder / "source")
    succeed("build", "--python", sys.executable, "--out-dir", folder / "dist", source, program=UV)
    (wheel,) = (folder / "dist").glob("*.whl")
    return install(wheel, folder)
