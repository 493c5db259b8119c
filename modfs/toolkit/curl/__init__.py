"""HTTP through libcurl: pooled connections that survive `fork`, and failures as `OSError`s."""

from modfs.toolkit.curl.errors import Peer
from modfs.toolkit.curl.messages import Body, Drain, Request, Response
from modfs.toolkit.curl.options import store_options
from modfs.toolkit.curl.pool import Pool
from modfs.toolkit.curl.streams import Stream

__all__ = ["Body", "Drain", "Peer", "Pool", "Request", "Response", "Stream", "store_options"]
