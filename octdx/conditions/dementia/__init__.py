"""Dementia from structural MRI: brain volumes, symmetry and eigenbrains, for a support vector machine."""
