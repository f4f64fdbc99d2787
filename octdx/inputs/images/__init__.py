"""Images that a row names: where they are, how they are decoded, and what becomes of the row."""
