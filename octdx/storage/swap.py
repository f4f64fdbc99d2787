"""Replaces a small file only if nobody else has."""

from octdx.storage.location import Location

swap = Location.swap
