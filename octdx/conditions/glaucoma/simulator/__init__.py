"""Simulated RNFL circle scans, built from anatomy so that they favour no scoring method."""

from octdx.conditions.glaucoma.simulator.cohort import simulate_eyes
from octdx.conditions.glaucoma.simulator.population import Population

__all__ = ["Population", "simulate_eyes"]
