"""Batch scoring of OCT cohorts. A research and screening aid, not a diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from octdx.api import ConfigurationError, Model, OctdxError, RNFLCompensator, Scored, fit, load_model

__all__ = ["ConfigurationError", "Model", "OctdxError", "RNFLCompensator", "Scored", "fit", "load_model"]


def __getattr__(name: str) -> Any:
    # On first use, so that `octdx --help` loads no numerical library.
    if name not in __all__:
        raise AttributeError(f"module 'octdx' has no attribute {name!r}")
    return getattr(import_module("octdx.api"), name)
