"""Holds what conditions share when they fit: feature selection, classifiers, calibration and validation."""
