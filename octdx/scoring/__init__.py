"""From scans to results and statistics, in memory: the same for a run, `model.score`, `fit` and `check`."""
