"""Offers every installed fsspec protocol as a scheme. The host calls `resolve` and `schemes`."""

from modfs_fsspec.protocols import resolve, schemes

__all__ = ["resolve", "schemes"]
