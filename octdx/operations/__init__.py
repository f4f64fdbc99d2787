"""What people ask for besides a run: fit, simulate, check, explain, definitions and prune."""
