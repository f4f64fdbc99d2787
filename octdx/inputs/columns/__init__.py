"""Works out which of a file's columns is which of octdx's."""
