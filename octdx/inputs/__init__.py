"""One reader for fitting and scoring: decode -> match the header -> type -> validate."""
