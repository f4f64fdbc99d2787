"""Tells one installation of octdx from another."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def code_version() -> str:
    """Return the version and a digest of the code, which can change while the version does not."""
    sources = sorted(path for path in Path(__file__).parents[2].rglob("*") if path.suffix in (".py", ".toml"))
    return f"{version('octdx')}+{hashlib.sha256(b''.join(path.read_bytes() for path in sources)).hexdigest()[:12]}"
