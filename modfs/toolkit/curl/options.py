"""How to reach an object store."""

from __future__ import annotations

import math
import os

import pycurl

from modfs.toolkit.curl.messages import Options


def store_options(url: str, proxy: str | None, ca_bundle: str | None, seconds: float) -> Options:
    """Go through `proxy`, whatever the environment says, and allow `seconds` to connect."""
    options: list[tuple[int, object]] = [
        (pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1),
        (pycurl.CONNECTTIMEOUT_MS, math.ceil(seconds * 1000)),
        (pycurl.PROXY, os.fsencode(proxy or "")),
        (pycurl.NOPROXY, ""),
    ]
    if url.startswith("https") or (proxy or "").startswith("https"):
        if not ca_bundle:
            import certifi

            # pycurl's wheels bring their own OpenSSL, which knows no system store.
            ca_bundle = certifi.where()
        bundle = os.fsencode(ca_bundle)
        options += [(pycurl.CAINFO, bundle), (pycurl.PROXY_CAINFO, bundle), (pycurl.CAPATH, None)]
    return options
