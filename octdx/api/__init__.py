"""The Python interface: pandas frames in and out, with the same numbers as the commands."""
