"""Glaucoma, from the thickness of the retinal nerve fibre layer (RNFL) on a circle around the disc."""
