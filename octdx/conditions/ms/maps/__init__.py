"""Scores MS from maps of each retinal layer's thickness. Only `learners`, `backbone` and `fit` load PyTorch."""
