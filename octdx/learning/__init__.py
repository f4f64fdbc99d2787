"""What conditions share when they fit: person-wise validation and thresholds."""
