"""An HTTP proxy on loopback, in front of an S3 server, that records requests and spoils some.

    with FaultProxy(minio, seed=7) as proxy:
        fs = ModularFileSystem({"s3": proxy.options})      # or proxy.env, for a subprocess
        proxy.inject("lost_reply", "PutObject")            # the next PUT
        proxy.inject("500", "ListObjectsV2", skip=1, times=ALWAYS)
        proxy.randomize(0.1)                               # a tenth of all requests
        proxy.vendor = Vendor(etags="opaque")
        ...
        assert proxy.operations() == ["PutObject", "PutObject"]

It also serves as a forward proxy, and then too talks to nobody but its one server.
"""

import base64
import collections
import contextlib
import dataclasses
import hashlib
import http.client
import http.server
import math
import random
import re
import select
import socket
import struct
import threading
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.s3_servers import ACCESS_KEY_ID, SECRET_ACCESS_KEY, S3Server

ALWAYS = math.inf

FAULTS = {
    "reset": "resets the connection without passing the request on",
    "stall": "says nothing for `stall_seconds`, or until the client leaves",
    "stall_body": "sends half of a reply's body, then stalls",
    "cut_body": "sends half of a reply's body, then closes",
    "500": "answers InternalError",
    "503": "answers SlowDown",
    "error_in_200": "answers a copy or a completion with InternalError inside a 200",
    "lost_reply": "passes the request on, then resets the connection",
    "flip_upload": "flips a bit of an object's or a part's content on its way up",
    "flip_download": "flips a bit of an object's content on its way down",
    "refuse_key": "keeps the first key of a batch delete, and reports it as AccessDenied",
    "403": "answers AccessDenied",
}
PASSING_FAULTS = tuple(name for name in FAULTS if name not in ("refuse_key", "403"))
"""Those that a retry cures."""

_REPLIES_WITH_BODIES = {"GetObject", "ListObjectsV2", "ListParts"}
_ONLY_FOR = {
    "stall_body": _REPLIES_WITH_BODIES,
    "cut_body": _REPLIES_WITH_BODIES,
    "error_in_200": {"CompleteMultipartUpload", "CopyObject", "UploadPartCopy"},
    "flip_upload": {"PutObject", "UploadPart"},
    "flip_download": {"GetObject"},
    "refuse_key": {"DeleteObjects"},
}
_CANNED = {
    "500": (500, "InternalError"),
    "503": (503, "SlowDown"),
    "403": (403, "AccessDenied"),
    "error_in_200": (200, "InternalError"),
}
_HOP_HEADERS = {"connection", "expect", "proxy-authorization", "proxy-connection"}
_CHECKSUM_HEADERS = ("x-amz-checksum-", "x-amz-sdk-checksum-")
_SUBRESOURCES = {
    "acl": "GetObjectAcl",
    "ownershipControls": "GetBucketOwnershipControls",
    "tagging": "GetObjectTagging",
}
_CONDITIONS = ("if-match", "if-none-match")


@dataclasses.dataclass(frozen=True)
class Vendor:
    """How the store departs from AWS."""

    etags: str = "md5"
    """`opaque`, or `false-md5`: they look like MD5s and are not."""
    checksums: str = "checked"
    """`refused` or `ignored`: then only Content-MD5 protects an upload. `of-parts`: an upload in
    parts cannot have a CRC32 of the whole. `excess`: refused with content, else ignored."""
    conditions: str = "honoured"
    """`refused`, `ignored`, or `unquoted`: `If-Match` must hold the bare ETag."""
    multipart_copy: bool = True
    batch_delete: bool = True
    ranges: bool = True
    name: str | None = None
    """For the `Server` header."""
    lacks: tuple = ()
    """Further operations that are not implemented."""
    equal_parts: bool = False
    directory: bool = False
    """As a directory bucket: no Content-MD5, and only prefixes that end in a slash."""


_ACLS_AND_TAGS = ("GetObjectAcl", "GetObjectTagging")
VENDORS = {
    "b2": Vendor(name="nginx", checksums="refused", conditions="refused", lacks=_ACLS_AND_TAGS[1:]),
    "ceph": Vendor(name="Ceph Object Gateway", checksums="ignored", conditions="unquoted"),
    "directory": Vendor(name="S3", etags="false-md5", directory=True, lacks=_ACLS_AND_TAGS),
    "google": Vendor(
        name="UploadServer",
        checksums="excess",
        conditions="ignored",
        multipart_copy=False,
        batch_delete=False,
        lacks=_ACLS_AND_TAGS[1:],
    ),
    "r2": Vendor(name="cloudflare", checksums="of-parts", equal_parts=True, lacks=_ACLS_AND_TAGS),
    "wasabi": Vendor(name="WasabiS3", checksums="ignored"),
}
"""Hosted stores, as their manuals and their users' reports describe them, at their least able."""


@dataclasses.dataclass
class Seen:
    """One request. `uploaded` and `downloaded` count the bytes of the two bodies."""

    operation: str
    method: str
    path: str
    query: dict
    headers: dict
    uploaded: int
    downloaded: int = 0
    status: int | None = None
    fault: object = None
    connection: int = 0

    @property
    def key(self):
        return unquote(self.path).removeprefix("/").partition("/")[2]


@dataclasses.dataclass
class Reply:
    status: int
    headers: dict = dataclasses.field(default_factory=dict)
    body: bytes = b""


def error_reply(status, code, message="Injected by the proxy", headers=None):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Reply(status, headers or {}, b'<?xml version="1.0"?>\n' + body.encode())


@dataclasses.dataclass
class _Rule:
    fault: object
    when: object
    skip: int
    times: float


class FaultProxy:
    def __init__(self, server, *, seed=0, vendor=None, stall_seconds=2.0):
        self.server = server
        self.seed = seed
        self.vendor = vendor or Vendor()
        self.stall_seconds = stall_seconds
        self.requests = []
        self.tunnels = []
        self._lock = threading.Lock()
        self._sockets = set()
        self.reset()
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.proxy = self
        self.endpoint = f"http://127.0.0.1:{self._listener.server_port}"
        front = S3Server(self.endpoint, server.region)
        self.options, self.env = front.options, front.env

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def inject(self, fault, when=None, *, skip=0, times=1):
        """Spoil `times` matching requests, after letting `skip` of them pass.

        `fault` is a name in FAULTS, or a function of the `Seen` that runs before the request goes
        on and may give a `Reply` in its place. `when` is an operation or a test of the `Seen`.
        """
        assert callable(fault) or fault in FAULTS, fault
        self._rules.append(_Rule(fault, when, skip, times))

    def randomize(self, rate, faults=PASSING_FAULTS, *, most_in_a_row=3):
        """Spoil this share of requests. A request's fate does not depend on the order of others."""
        self._random = (rate, tuple(faults), most_in_a_row)

    def heal(self):
        """Stop injecting, and keep the record."""
        self._rules = []
        self._random = (0, (), 0)

    def reset(self):
        """Stop injecting, and forget the record."""
        self.heal()
        self.requests.clear()
        self._attempts = collections.Counter()
        self._streaks = collections.Counter()

    def operations(self):
        return [request.operation for request in self.requests]

    def faults(self):
        return [request.fault for request in self.requests if request.fault]

    @property
    def uploaded(self):
        return sum(request.uploaded for request in self.requests)

    @property
    def downloaded(self):
        return sum(request.downloaded for request in self.requests)

    def _admit(self, seen):
        """Record a request, choose its fault, and give the dice for the fault's details."""
        name = (seen.operation, seen.key, seen.query.get("partNumber"), seen.headers.get("range"))
        with self._lock:
            self.requests.append(seen)
            self._attempts[name] += 1
            dice = random.Random(repr((self.seed, name, self._attempts[name])))
            seen.fault = self._ruled_fault(seen)
            rate, faults, most_in_a_row = self._random
            fitting = [fault for fault in faults if _fits(fault, seen)]
            spared = self._streaks[name] >= most_in_a_row
            if not seen.fault and fitting and not spared and dice.random() < rate:
                seen.fault = dice.choice(fitting)
            self._streaks[name] = self._streaks[name] + 1 if seen.fault else 0
        return dice

    def _ruled_fault(self, seen):
        for rule in self._rules:
            wanted = rule.when(seen) if callable(rule.when) else rule.when in (None, seen.operation)
            if wanted and rule.times and _fits(rule.fault, seen):
                if not rule.skip:
                    rule.times -= 1
                    return rule.fault
                rule.skip -= 1
        return None


def _fits(fault, seen):
    if fault == "flip_upload" and not seen.uploaded:
        return False
    return fault not in _ONLY_FOR or seen.operation in _ONLY_FOR[fault]


def _operation(method, query, headers):
    copy = "x-amz-copy-source" in headers
    if "uploadId" in query:
        return {
            "PUT": "UploadPartCopy" if copy else "UploadPart",
            "POST": "CompleteMultipartUpload",
            "GET": "ListParts",
            "DELETE": "AbortMultipartUpload",
        }[method]
    for name, operation in _SUBRESOURCES.items():
        if name in query:
            return operation
    return {
        "HEAD": "HeadObject",
        "GET": "ListObjectsV2" if "list-type" in query else "GetObject",
        "PUT": "CopyObject" if copy else "PutObject",
        "POST": "DeleteObjects" if "delete" in query else "CreateMultipartUpload",
        "DELETE": "DeleteObject",
    }[method]


class _Listener(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def server_bind(self):
        # The base class would look the address up in DNS.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.proxy = self.server.proxy
        self.upstream = http.client.HTTPConnection(urlsplit(self.proxy.server.endpoint).netloc)
        self.proxy._sockets.add(self.connection)
        try:
            with contextlib.suppress(OSError, http.client.HTTPException):
                super().handle()
        finally:
            self.proxy._sockets.discard(self.connection)
            self.upstream.close()

    def log_message(self, *_):
        pass

    def tunnel(self):
        self.proxy.tunnels.append(self.path)
        self.close_connection = True
        self.upstream.connect()
        self.wfile.write(b"HTTP/1.1 200 Connected\r\nETag: the-proxy's-own\r\n\r\n")
        other = {self.connection: self.upstream.sock, self.upstream.sock: self.connection}
        while True:
            ready = select.select(list(other), [], [])[0][0]
            data = ready.recv(2**16)
            if not data:
                return
            other[ready].sendall(data)

    def serve(self):
        target = re.sub(r"^http://[^/]*", "", self.requestline.split()[1])
        path, _, query = target.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        query = dict(parse_qsl(query, keep_blank_values=True))
        operation = _operation(self.command, query, headers)
        seen = Seen(operation, self.command, path, query, headers, length)
        seen.connection = self.client_address[1]
        dice = self.proxy._admit(seen)
        if seen.fault == "stall":
            self.stall()
        if seen.fault in ("reset", "stall"):
            return self.hang_up()
        reply = seen.fault(seen) if callable(seen.fault) else None
        if not isinstance(reply, Reply):
            reply = self.reply_to(seen, target, body, dice)
        seen.status = reply.status
        return self.hang_up() if seen.fault == "lost_reply" else self.deliver(seen, reply)

    do_CONNECT = tunnel  # noqa: N815
    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = serve  # noqa: N815

    def reply_to(self, seen, target, body, dice):
        vendor = self.proxy.vendor
        if seen.fault in _CANNED:
            return error_reply(*_CANNED[seen.fault])
        if refusal := _vendor_refusal(vendor, seen) or self.refusal_of_parts(seen):
            _adapt_reply(vendor, seen, refusal)
            return refusal
        headers = {name: value for name, value in seen.headers.items() if name not in _HOP_HEADERS}
        original = (dict(headers), body)
        body = _adapt_request(vendor, seen, headers, body)
        kept = seen.fault == "refuse_key" and re.search(rb"<Object>(<Key>.*?</Key>)</Object>", body)
        if kept:
            body = body.replace(kept[0], b"<Object><Key>.absent</Key></Object>", 1)
            headers["content-md5"] = _md5_text(body)
        if (headers, body) != original or vendor.checksums != "checked":
            _sign_again(self.command, target, headers, body, self.proxy.server.region)
        reply = self.forward(target, headers, _flip(body, dice, seen.fault == "flip_upload"))
        _adapt_reply(vendor, seen, reply)
        if kept:
            error = b"<Error>%s<Code>AccessDenied</Code></Error></DeleteResult>" % kept[1]
            reply.body = reply.body.replace(b"</DeleteResult>", error)
        reply.body = _flip(reply.body, dice, seen.fault == "flip_download" and reply.status < 300)
        return reply

    def refusal_of_parts(self, seen):
        if not (self.proxy.vendor.equal_parts and seen.operation == "CompleteMultipartUpload"):
            return None
        bucket = seen.path.split("/")[1]
        upload = {"Bucket": bucket, "Key": seen.key, "UploadId": seen.query["uploadId"]}
        *sizes, last = [it["Size"] for it in self.proxy.server.client.list_parts(**upload)["Parts"]]
        even = len(set(sizes)) < 2 and last <= min(sizes, default=last)
        return None if even else error_reply(400, "InvalidPart", "Parts must be of one length")

    def forward(self, target, headers, body):
        if self.upstream.sock and select.select([self.upstream.sock], [], [], 0)[0]:
            self.upstream.close()
        self.upstream.putrequest(self.command, target, skip_host=True, skip_accept_encoding=True)
        for name, value in headers.items():
            self.upstream.putheader(name, value)
        # A server may refuse a request, and close, before it has taken the whole body.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            self.upstream.endheaders(body)
        answer = self.upstream.getresponse()
        headers = {name.lower(): value for name, value in answer.getheaders()}
        return Reply(answer.status, headers, answer.read())

    def deliver(self, seen, reply):
        headers, body = dict(reply.headers), reply.body
        for name in ("connection", "transfer-encoding"):
            headers.pop(name, None)
        if self.command == "HEAD":
            body = b""
        else:
            headers["content-length"] = len(body)
        partial = seen.fault in ("cut_body", "stall_body") and body
        if partial:
            body = body[: len(body) // 2]
            self.close_connection = True
        seen.downloaded = len(body)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {reply.status} Reply\r\n{lines}\r\n".encode("latin-1") + body)
        if partial and seen.fault == "stall_body":
            self.stall()

    def stall(self):
        select.select([self.connection], [], [], self.proxy.stall_seconds)

    def hang_up(self):
        self.close_connection = True
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()


def _flip(data, dice, wanted):
    if not (wanted and data):
        return data
    flipped = bytearray(data)
    flipped[dice.randrange(len(data))] ^= 1 << dice.randrange(8)
    return bytes(flipped)


def _vendor_refusal(vendor, seen):
    if vendor.checksums == "refused" and any(n.startswith(_CHECKSUM_HEADERS) for n in seen.headers):
        return error_reply(400, "InvalidArgument", "Unsupported header received for this API call")
    checksummed = any(name.startswith(_CHECKSUM_HEADERS) for name in seen.headers)
    if vendor.checksums == "excess" and checksummed and seen.uploaded:
        return error_reply(400, "ExcessHeaderValues")
    if vendor.conditions == "unquoted" and '"' in seen.headers.get("if-match", ""):
        return error_reply(412, "PreconditionFailed")
    if vendor.directory and "content-md5" in seen.headers:
        return error_reply(501, "NotImplemented", "This bucket does not support Content Md5 header")
    if vendor.directory and seen.query.get("prefix", "")[-1:] not in ("", "/"):
        return error_reply(400, "InvalidRequest", "Prefixes must end in a delimiter")
    lacks = seen.operation in vendor.lacks or (
        (vendor.conditions == "refused" and any(name in seen.headers for name in _CONDITIONS))
        or (vendor.checksums == "of-parts" and "x-amz-checksum-type" in seen.headers)
        or (seen.operation == "UploadPartCopy" and not vendor.multipart_copy)
        or (seen.operation == "DeleteObjects" and not vendor.batch_delete)
    )
    return error_reply(501, "NotImplemented") if lacks else None


def _adapt_request(vendor, seen, headers, body):
    dropped = _CHECKSUM_HEADERS if vendor.checksums in ("ignored", "excess") else ()
    dropped += _CONDITIONS if vendor.conditions == "ignored" else ()
    dropped += () if vendor.ranges else ("range",)
    for name in [name for name in headers if name.startswith(dropped)]:
        del headers[name]
    if vendor.etags != "md5":
        for name in headers.keys() & {"if-match", "x-amz-copy-source-if-match"}:
            headers[name] = _swap_etag(vendor, headers[name])
        if seen.operation == "CompleteMultipartUpload":
            body = _swap_etags_in_xml(vendor, body)
    return body


def _adapt_reply(vendor, seen, reply):
    if vendor.name:
        reply.headers["server"] = vendor.name
    if vendor.checksums not in ("checked", "of-parts"):
        for name in [name for name in reply.headers if name.startswith(_CHECKSUM_HEADERS)]:
            del reply.headers[name]
    if vendor.etags != "md5":
        if "etag" in reply.headers:
            reply.headers["etag"] = _swap_etag(vendor, reply.headers["etag"])
        if seen.operation != "GetObject":
            reply.body = _swap_etags_in_xml(vendor, reply.body)


def _swap_etag(vendor, text):
    """Turn the server's ETag into the vendor's, or back."""
    others = "ghijklmnopqrstuv" if vendor.etags == "opaque" else "fedcba9876543210"
    table = str.maketrans("0123456789abcdef" + others, others + "0123456789abcdef")
    return re.sub(r"[0-9a-v]{32}", lambda match: match[0].translate(table), text)


def _swap_etags_in_xml(vendor, body):
    return re.sub(rb"<ETag>.*?</ETag>", lambda m: _swap_etag(vendor, m[0].decode()).encode(), body)


def _md5_text(body):
    return base64.b64encode(hashlib.md5(body).digest()).decode()


def _sign_again(method, target, headers, body, region):
    """Sign a changed request, leaving its content unsigned as it would be under TLS."""
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    class Signer(S3SigV4Auth):
        def payload(self, _request):
            return "UNSIGNED-PAYLOAD"

    if "content-length" in headers:
        headers["content-length"] = str(len(body))
    if ACCESS_KEY_ID in headers.get("authorization", ""):
        request = AWSRequest(method, f"http://{headers['host']}{target}", headers)
        Signer(Credentials(ACCESS_KEY_ID, SECRET_ACCESS_KEY), "s3", region).add_auth(request)
        headers.update((name.lower(), value) for name, value in request.headers.items())
