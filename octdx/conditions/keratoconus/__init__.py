"""Stages keratoconus from the Corvis ST's measurements of how a cornea yields to a puff of air."""
