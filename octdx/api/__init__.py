"""The Python interface: pandas frames in and out, with the same numbers as the commands."""

from octdx.api.model import Model, Scored, fit, load_model
from octdx.api.studies import Study, study
from octdx.api.transformer import RNFLCompensator
from octdx.errors import ConfigurationError, OctdxError

__all__ = [
    "ConfigurationError",
    "Model",
    "OctdxError",
    "RNFLCompensator",
    "Scored",
    "Study",
    "fit",
    "load_model",
    "study",
]
