"""Draws pages: a run's report, a model's card, one person's explanation. Each is one self-contained HTML file."""
