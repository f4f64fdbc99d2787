"""Everything that only fitting needs. Scoring workers never load it."""
