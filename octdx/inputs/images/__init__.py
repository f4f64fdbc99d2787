"""Finds, decodes and reduces the images that rows name."""
