"""Reads scans for both fitting and scoring.

A file is decoded (`formats`), its header is matched to octdx's columns (`layout`, `columns`), its cells are typed
(`cells`), side tables are joined (`covariates`), and images are read (`images`). `reader.py` is the way in.
"""
