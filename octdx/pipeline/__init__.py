"""Runs a programme: each cohort's night, its withdrawals, and the output folder that they keep."""
