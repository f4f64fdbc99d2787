"""Reads, lists and atomically writes files, on a local disk or an object store. It knows nothing about eyes."""

from octdx.storage.concurrency import concurrently
from octdx.storage.failures import STORE_ERRORS, explaining_store_errors, store_failure
from octdx.storage.listing import StoredFile, list_all, list_files
from octdx.storage.location import SMALL_FILE_BYTES, Location
from octdx.storage.outages import remembering_outages

__all__ = [
    "SMALL_FILE_BYTES",
    "STORE_ERRORS",
    "Location",
    "StoredFile",
    "concurrently",
    "explaining_store_errors",
    "list_all",
    "list_files",
    "remembering_outages",
    "store_failure",
]
