"""The read-only schemes `http` and `https`, on libcurl."""

from modfs_http.backend import HttpBackend, HttpsBackend

__all__ = ["HttpBackend", "HttpsBackend"]
