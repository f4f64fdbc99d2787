"""What conditions share when they fit: feature selection, classifiers as arrays, validation by person, and cards."""
