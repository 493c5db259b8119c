"""pyftpdlib on loopback, serving a folder that the test can also reach directly."""

import contextlib
import logging
import os
import threading

USERNAME = "ada"
PASSWORD = "made-up-p4ss"


class FtpServer:
    def __init__(self, root, port):
        self.root = root
        self.port = port
        self.uri = f"ftp://127.0.0.1:{port}"
        self.options = {"username": USERNAME, "password": PASSWORD}


@contextlib.contextmanager
def running_ftp(root, *, without=(), terse=False, forbidden=(), **overrides):
    """Serve `root` in a thread.

    `without` names commands that the server does not know, and `forbidden` folders that the user
    may not read. A `terse` server gives no reason for a refusal. `overrides` go into the handler.
    """
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.filesystems import AbstractedFS
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    class Folder(AbstractedFS):
        def chdir(self, path):
            """The original changes the working directory of the whole process."""
            with os.scandir(path):
                self.cwd = self.fs2ftp(path)

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()
        abstracted_fs = Folder
        auth_failed_timeout = 0
        proto_cmds = {  # noqa: RUF012
            name: command for name, command in FTPHandler.proto_cmds.items() if name not in without
        }

        def respond(self, resp, *args, **kwargs):
            hidden = terse and resp.startswith("550")
            super().respond("550 Failed." if hidden else resp, *args, **kwargs)

    Handler.authorizer.add_user(USERNAME, PASSWORD, str(root), perm="elradfmwMT")
    for folder in forbidden:
        Handler.authorizer.override_perm(USERNAME, str(root / folder), "", recursive=True)
    # With a handler of its own, the logger is left as it is.
    logging.getLogger("pyftpdlib").handlers = [logging.NullHandler()]
    server = FTPServer(("127.0.0.1", 0), type("Handler", (Handler,), overrides), ioloop=IOLoop())
    stopping = threading.Event()

    def serve():
        while not stopping.is_set():
            server.ioloop.loop(timeout=0.02, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield FtpServer(root, server.address[1])
    finally:
        stopping.set()
        thread.join()
