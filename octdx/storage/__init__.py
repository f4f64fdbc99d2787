"""Paths, bytes and atomic writes, on a local disk or an object store. Knows nothing about eyes."""

from octdx.storage.concurrency import concurrently
from octdx.storage.failures import STORE_ERRORS, explaining_store_errors, store_failure
from octdx.storage.listing import StoredFile, list_files
from octdx.storage.location import Location

__all__ = [
    "STORE_ERRORS",
    "Location",
    "StoredFile",
    "concurrently",
    "explaining_store_errors",
    "list_files",
    "store_failure",
]
