"""Batch scoring of OCT cohorts. A research and screening aid, not a diagnosis."""

# Lazy, so that `octdx --help` loads no numerical library.
lazy from octdx.api import ConfigurationError, Model, OctdxError, RNFLCompensator, Scored, Study, fit, load_model, study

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
