"""Batch scoring of OCT cohorts. A research and screening aid, not a diagnosis."""

# Lazy, so that `octdx --help` loads no numerical library.
lazy from octdx.api.model import Model, Scored, fit, load_model
lazy from octdx.api.studies import Study, study
lazy from octdx.api.transformer import RNFLCompensator
lazy from octdx.errors import ConfigurationError, OctdxError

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
