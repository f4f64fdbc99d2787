"""Scores dementia from structural MRI: brain volumes, symmetry and eigenbrains, in a support vector machine."""
