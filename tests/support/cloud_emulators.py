"""gcp-storage-emulator and Azurite on loopback, with made-up or no credentials."""

import base64
import contextlib
import functools
import hashlib
import http.server
import io
import json
import re
import secrets
import tempfile
import threading
import urllib.parse
import urllib.request

from tests.support.programs import free_port, require, serving

ACCOUNT = "modfstest"
ACCOUNT_KEY = base64.b64encode(b"a made-up key for Azurite").decode()


class Azurite:
    def __init__(self, port):
        self.port = port
        self.options = {"connection_string": connection_string(port)}

    @functools.cached_property
    def service(self):
        """The SDK's client, to play somebody else."""
        from azure.storage.blob import BlobServiceClient

        return BlobServiceClient.from_connection_string(self.options["connection_string"])

    def new_bucket(self):
        return self.service.create_container(f"c-{secrets.token_hex(6)}").container_name

    def get(self, container, name):
        return self.service.get_blob_client(container, name).download_blob().readall()

    def put(self, container, name, data, encoding=None, **parameters):
        from azure.storage.blob import ContentSettings

        settings = ContentSettings(content_encoding=encoding)
        blob = self.service.get_blob_client(container, name)
        blob.upload_blob(data, overwrite=True, content_settings=settings, **parameters)

    def keys(self, container):
        return sorted(self.service.get_container_client(container).list_blob_names())


def connection_string(port, key=ACCOUNT_KEY):
    return (
        f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={key};"
        f"BlobEndpoint=http://127.0.0.1:{port}/{ACCOUNT}"
    )


@contextlib.contextmanager
def running_azurite():
    port = free_port()
    command = [require("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", port]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry", "--silent"]
    with tempfile.TemporaryDirectory() as home:
        env = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}", "HOME": home}
        with serving(command, port, env):
            yield Azurite(port)


class GcsEmulator:
    """`requests` records each request's method, target and body length.

    `fault`, if set, is called with the handler before each request. It may change `handler.body`,
    or give a status to answer with instead, or "lose" to serve the request and lose the reply.
    """

    def __init__(self, storage, faithful):
        self.storage = storage
        self.faithful = faithful
        self.endpoint = None
        self.requests = []
        self.fault = None
        self.lock = threading.Lock()

    @property
    def options(self):
        return {"endpoint_url": self.endpoint, "token": "anon", "faithful_endpoint": self.faithful}

    def new_bucket(self):
        from gcp_storage_emulator.handlers.buckets import create_bucket

        name = f"bucket-{secrets.token_hex(6)}"
        create_bucket(name, self.storage)
        self.storage.buckets[name]["softDeletePolicy"] = {"retentionDurationSeconds": "0"}
        return name

    def get(self, bucket, name):
        return self.storage.get_file(bucket, name)

    def put(self, bucket, name, data, encoding=None):
        query = urllib.parse.urlencode({"uploadType": "media", "name": name})
        url = f"{self.endpoint}/upload/storage/v1/b/{bucket}/o?{query}"
        request = urllib.request.Request(url, data, {"Content-Type": "text/plain"})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        self.storage.objects[bucket][name]["contentEncoding"] = encoding

    def keys(self, bucket):
        return sorted(self.storage.objects.get(bucket, ()))


@contextlib.contextmanager
def running_gcs(*, faithful):
    """Run the emulator in a thread, as it is or with what `_Faithful` adds."""
    from gcp_storage_emulator.server import RequestHandler
    from gcp_storage_emulator.storage import Storage

    storage = Storage(use_memory_fs=True)
    # After each change the emulator would write out its whole index, which nothing reads.
    storage._write_config_to_file = lambda: None
    if faithful:
        # The emulator keeps `a`, `a/` and `a//` in one file.
        storage._object_path = lambda bucket, name: f"{bucket}/{name.encode().hex()}"
    emulator = GcsEmulator(storage, faithful)
    handler = type("Handler", (_Faithful if faithful else _Observed, RequestHandler), {})
    handler.emulator = emulator

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), functools.partial(handler, storage)) as server:
        emulator.endpoint = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield emulator
        finally:
            server.shutdown()


class _Observed:
    def serve(self):
        emulator = self.emulator
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        with emulator.lock:
            emulator.requests.append((self.command, self.path, len(self.body)))
            fault = emulator.fault and emulator.fault(self)
            client, self.rfile, self.wfile = self.wfile, io.BytesIO(self.body), io.BytesIO()
            if isinstance(fault, int):
                self.answer(fault, {"error": {"message": "Made-up failure"}})
            else:
                self.emulate()
        reply, self.wfile = self.wfile.getvalue(), client
        if fault != "lose":
            client.write(reply)

    do_GET = do_POST = do_PUT = do_DELETE = serve  # noqa: N815

    def emulate(self):
        from gcp_storage_emulator.server import Router

        Router(self).handle(self.command)

    def answer(self, status, content=None):
        body = json.dumps(content or {}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class _Faithful(_Observed):
    """Adds what Google documents and the emulator lacks: generations, preconditions, pages,
    the checksum of a resumable upload, its status once finished, and the fields of a copy."""

    served = None

    def emulate(self):
        route = urllib.parse.urlsplit(self.path).path
        names = [
            (bucket, urllib.parse.unquote(name))
            for bucket, name in re.findall(r"/b/([^/]+)/o/?([^/]*)", route)
        ]
        if "upload_id" in self.query:
            return self.continue_upload()
        if not names:
            return super().emulate()
        bucket, name = names[-1]
        if self.command == "GET" and not name:
            return self.list_page(bucket)
        if route.startswith("/upload/"):
            name = self.query.get("name") or json.loads(re.search(rb"\{.*\}", self.body)[0])["name"]
        pinned = self.query.get("generation") or self.query.get("sourceGeneration")
        if pinned and pinned != self.generation(*names[0]):
            return self.answer(404)
        if self.command == "DELETE" and self.generation(bucket, name) == "0":
            return self.answer(404)
        if not self.precondition_holds(bucket, name):
            return self.answer(412)
        if len(names) == 2:
            return self.rewrite(*names)
        if self.query.get("alt") == "media":
            self.served = self.storage.objects[bucket][name]
        return super().emulate()

    def end_headers(self):
        if self.served:
            self.send_header("x-goog-generation", self.served["generation"])
            if self.served.get("contentEncoding"):
                self.send_header("Content-Encoding", self.served["contentEncoding"])
        super().end_headers()

    def generation(self, bucket, name):
        return self.storage.objects.get(bucket, {}).get(name, {}).get("generation", "0")

    def precondition_holds(self, bucket, name):
        return self.query.get("ifGenerationMatch") in (None, self.generation(bucket, name))

    def continue_upload(self):
        key = self.query["upload_id"]
        pending = self.storage.resumable.get(key)
        if pending is None:
            objects = (each for held in self.storage.objects.values() for each in held.values())
            done = next((each for each in objects if each.get("upload") == key), None)
            return self.answer(200 if done else 404, done)
        if self.command == "DELETE":
            del self.storage.resumable[key]
            return self.answer(499)
        pending["upload"] = key
        if self.headers["Content-Range"] == "bytes */*":
            self.send_response(308)
            if held := self.storage.get_resumable_byte_count(key):
                self.send_header("Range", f"bytes=0-{held - 1}")
            return self.end_headers()
        if self.headers["Content-Range"].endswith("*"):
            if len(self.body) % 2**18:
                return self.answer(400)
        elif not self.precondition_holds(pending["bucket"], pending["name"]):
            return self.answer(412)
        algorithm, _, digest = self.headers.get("X-Goog-Hash", "").partition("=")
        pending["crc32c" if algorithm == "crc32c" else "md5Hash"] = digest
        return super().emulate()

    def list_page(self, bucket):
        if bucket not in self.storage.buckets:
            return self.answer(404)
        query = self.query
        items, prefixes = self.storage.get_file_list(
            bucket, query.get("prefix"), query.get("delimiter")
        )
        after = bytes.fromhex(query.get("pageToken", "")).decode()
        names = sorted(name for name in [*(i["name"] for i in items), *prefixes] if name > after)
        page = names[: int(query.get("maxResults", 1000))]
        content = {
            "items": [item for item in items if item["name"] in page],
            "prefixes": [prefix for prefix in prefixes if prefix in page],
        }
        if len(page) < len(names):
            content["nextPageToken"] = page[-1].encode().hex()
        return self.answer(200, content)

    def rewrite(self, source, target):
        from gcp_storage_emulator.handlers.objects import _make_object_resource

        if target[0] not in self.storage.buckets:
            return self.answer(404)
        if "rewriteToken" not in self.query:
            return self.answer(200, {"done": False, "rewriteToken": "half-way"})
        data = self.storage.get_file(*source)
        fields = json.loads(self.body) or self.storage.get_file_obj(*source)
        resource = _make_object_resource("", *target, None, str(len(data)), fields)
        resource["md5Hash"] = base64.b64encode(hashlib.md5(data).digest()).decode()
        self.storage.create_file(*target, data, resource)
        return self.answer(200, {"done": True, "resource": resource})
