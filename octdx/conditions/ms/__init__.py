"""Scores multiple sclerosis from the layer thicknesses of a person's two eyes."""
