"""Runs a programme's cohorts, and keeps their output folder. Start reading at run.py, and then cohort.py."""
