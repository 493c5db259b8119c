"""The transport on s3fs, for whatever needs botocore's own addressing or signing.

s3fs makes the client. Each request is that client's raw call for the bucket and key, with the
plugin's headers, query and body put in before it is signed.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import errno
import functools
import io
import os
import ssl
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import s3fs
from aiobotocore.session import AioSession
from botocore import exceptions, loaders, xform_name
from botocore.parsers import ResponseParserError

from modfs.plugin import ConfigError, os_error
from modfs.toolkit.curl import Response
from modfs_s3 import credentials
from modfs_s3.errors import malformed
from modfs_s3.payloads import HEADERS
from modfs_s3.settings import Settings
from modfs_s3.transport import CHUNK_SIZE, Request, Stream, peer

_Result = TypeVar("_Result")


class _Exchange:
    """One request on its way through botocore's event hooks."""

    def __init__(self, request: Request, patience: float) -> None:
        self.request = request
        self.patience = patience
        self.sent = False
        self.reply: Any = None
        self.watchdog = asyncio.timeout(None)

    def note_progress(self) -> None:
        """aiohttp times a silent reply, but not a server that stops taking the request."""
        if not self.watchdog.expired():
            self.watchdog.reschedule(asyncio.get_running_loop().time() + self.patience + 1)


_current: ContextVar[_Exchange] = ContextVar("exchange")


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., _Result], *args: Any
    ) -> asyncio.Future[_Result]:
        """Executors refuse work once the main thread has ended, when files may yet be written."""
        try:
            return super().run_in_executor(executor, func, *args)
        except RuntimeError:

            async def in_this_thread() -> _Result:
                return func(*args)

            return self.create_task(in_this_thread())


class S3fsTransport:
    def __init__(self, bucket: str, settings: Settings) -> None:
        self._bucket = bucket
        self._settings = settings
        self._host = urlsplit(settings.endpoint_url or "").netloc or "Amazon S3"
        # fsspec's shared loop would deadlock a caller that is itself running on it.
        self._loop = _Loop()
        clients: list[Any] = []
        serve = functools.partial(_serve, self._loop, clients)
        threading.Thread(target=serve, name="modfs-s3fs", daemon=True).start()
        self._finalizer = weakref.finalize(self, _shut_down, self._loop, clients, os.getpid())
        self._finalizer.atexit = False  # The program's own exit handlers may still need it.
        try:
            self._client = self._run(self._connect(clients))
        except BaseException:
            self.close()
            raise

    def send(self, request: Request, patience: float) -> Response:
        if sys.is_finalizing():  # The loop's thread is frozen, so the wait would never end.
            raise os_error(errno.ECANCELED, "Python is shutting down")
        outcome = self._run(self._exchange(request, patience))
        if isinstance(outcome, Response):
            return outcome
        if isinstance(request.body, Stream) and request.body.failure:
            raise request.body.failure
        raise outcome

    def close(self) -> None:
        self._finalizer()

    def _run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    async def _connect(self, clients: list[Any]) -> Any:
        settings = self._settings
        key, secret, token = settings.keys or (None, None, None)
        style = {"addressing_style": settings.addressing_style} if settings.addressing_style else {}
        session = AioSession(profile=settings.profile)
        session.register_component("data_loader", _models(os.environ.get("AWS_DATA_PATH")))
        filesystem = s3fs.S3FileSystem(
            anon=settings.anonymous,
            endpoint_url=settings.endpoint_url,
            key=key,
            secret=secret,
            token=token,
            session=session,
            client_kwargs={"region_name": settings.region, "verify": settings.ca_bundle},
            config_kwargs={
                "connect_timeout": settings.connect_timeout,
                "read_timeout": settings.timeout,
                "max_pool_connections": 256,
                "parameter_validation": False,
                "request_checksum_calculation": "when_required",
                "response_checksum_validation": "when_required",
                "retries": {"total_max_attempts": 1, "mode": "standard"},
                "s3": style,
            },
            asynchronous=True,
            skip_instance_cache=True,
            use_listings_cache=False,
        )
        try:
            client = await filesystem.set_session()
        except Exception as error:
            raise credentials.unobtainable(error) from None
        clients.append(client)
        client.meta.events.register("before-call.s3", _fill_in)
        client.meta.events.register("before-send.s3", _before_send)
        client.meta.events.register("before-parse.s3", _spare_the_parser)
        client.meta.events.register("after-call.s3", _keep_reply)
        return client

    async def _exchange(self, request: Request, patience: float) -> Response | Exception:
        """Give a failure as a value: asyncio would replace a `TimeoutError` with a bare copy."""
        exchange = _Exchange(request, patience)
        _current.set(exchange)
        target = {} if request.key is None else {"Key": request.key}
        if request.operation != "ListBuckets":
            target["Bucket"] = self._bucket
        try:
            async with exchange.watchdog:
                try:
                    call = getattr(self._client, xform_name(request.operation))
                    result = await call(**target)
                except exceptions.ClientError:
                    if exchange.reply is None:
                        raise
                    result = {}
                exchange.watchdog.reschedule(None)
                return await _receive(exchange.reply, result.get("Body"), request.into)
        except Exception as error:
            return _translate(error, self._host, sent=exchange.sent)


class _Body(io.RawIOBase):
    """A request's body as a file, which aiohttp reads on its worker threads."""

    def __init__(self, body: bytes | Stream, exchange: _Exchange) -> None:
        self._stream = body if isinstance(body, Stream) else Stream(io.BytesIO(body), len(body))
        self._exchange = exchange
        self._loop = asyncio.get_running_loop()
        self._position = 0
        self._stream.rewind()

    def __len__(self) -> int:
        return len(self._stream)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0, /) -> int:
        if (offset, whence) != (0, 0):
            raise io.UnsupportedOperation("A request's body can only be rewound")
        self._stream.rewind()
        self._position = 0
        return 0

    def read(self, size: int = -1, /) -> bytes:
        chunk = self._stream.read(size if size >= 0 else len(self))
        self._position += len(chunk)
        self._loop.call_soon_threadsafe(self._note_progress)
        return chunk

    def _note_progress(self) -> None:
        if self._exchange.sent and self._exchange.watchdog.when() is not None:
            self._exchange.note_progress()


@functools.cache
def _models(search_path: str | None) -> Any:
    """Buckets share botocore's parsed service models, which are most of a client's cost."""
    return loaders.create_loader(search_path)


def _fill_in(params: dict[str, Any], model: Any, context: dict[str, Any], **_: Any) -> None:
    exchange = _current.get()
    request = exchange.request
    if model.name != request.operation:
        return  # botocore's own call, for a bucket's region or a directory bucket's session.
    url = params["url"].partition("?")[0]
    params["url"] = f"{url}?{request.query}" if request.query else url
    headers = params["headers"]
    headers.pop("Expect", None)
    headers.update(request.headers)
    body = request.body or b""
    params["body"] = (
        body if isinstance(body, bytes) and len(body) <= CHUNK_SIZE else _Body(body, exchange)
    )
    if request.body is not None:
        headers["Content-Length"] = str(len(body))
    context["read_timeout"] = exchange.patience
    # The plugin sends and checks checksums. botocore signs content unless it is told of one.
    context["checksum"] = {}
    name = next((it for it in HEADERS.values() if it in request.headers), None)
    if name and url.startswith("https:") and model.has_streaming_input:
        context["checksum"] = {"request_algorithm": {"in": "header", "name": name}}


def _before_send(request: Any, **_: Any) -> None:
    exchange = _current.get()
    exchange.sent = True
    if exchange.request.body:
        exchange.note_progress()


def _spare_the_parser(response_dict: dict[str, Any], operation_model: Any, **_: Any) -> None:
    """The plugin parses replies itself. botocore needs only errors, to follow a region."""
    own = operation_model.name == _current.get().request.operation
    if own and response_dict["status_code"] < 300:
        response_dict["headers"] = {}
        if not operation_model.has_streaming_output:
            response_dict["body"] = b"<Result/>"


def _keep_reply(http_response: Any, model: Any, **_: Any) -> None:
    exchange = _current.get()
    if model.name == exchange.request.operation:
        exchange.reply = http_response


async def _receive(reply: Any, stream: Any, into: memoryview | None) -> Response:
    status, headers = reply.status_code, {k.lower(): v for k, v in reply.headers.items()}
    if stream is None:
        return Response(status, headers, await reply.content)
    content, received = io.BytesIO(), 0
    async with reply.raw:
        async for chunk in reply.raw.content.iter_any():
            if into is None:
                content.write(chunk)
                continue
            start, received = received, received + len(chunk)
            if received > len(into):
                break
            into[start:received] = chunk
    return Response(status, headers, content.getvalue(), received)


def _translate(error: Exception, host: str, *, sent: bool) -> Exception:
    cause = getattr(error, "kwargs", {}).get("error", error)
    if isinstance(error, exceptions.NoCredentialsError):
        return credentials.absent()
    if isinstance(error, exceptions.EndpointResolutionError | exceptions.ParamValidationError):
        return ConfigError(f"botocore cannot address the bucket: {' '.join(str(error).split())}")
    if not sent:
        return credentials.unobtainable(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return peer(host).untrusted(str(getattr(cause, "certificate_error", cause)))
    if isinstance(cause, TimeoutError):
        return peer(host).timed_out()
    if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError):
        return peer(host).unreachable("the connection failed")
    if isinstance(error, exceptions.BotoCoreError | aiohttp.ClientError | OSError):
        return peer(host).interrupted(type(cause).__name__)
    if isinstance(error, ResponseParserError):
        return malformed("its XML is broken")
    return os_error(errno.EIO, f"botocore failed with {type(error).__name__}")


def _serve(loop: asyncio.AbstractEventLoop, _clients: list[Any]) -> None:
    """The thread holds the clients, so that at exit they are not reported as unclosed."""
    loop.run_forever()
    loop.close()


def _shut_down(loop: asyncio.AbstractEventLoop, clients: list[Any], owner: int) -> None:
    async def finish() -> None:
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        for client in clients:
            await client.close()

    if os.getpid() == owner:
        closing = asyncio.run_coroutine_threadsafe(finish(), loop)
        closing.add_done_callback(lambda _: loop.call_soon_threadsafe(loop.stop))
        concurrent.futures.wait([closing], timeout=1)
