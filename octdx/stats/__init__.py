"""Strata, ROC and intervals. Pure functions of arrays."""
