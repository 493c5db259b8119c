"""FTP servers on loopback, serving a folder that the test can also reach directly."""

import contextlib
import getpass
import logging
import os
import tempfile
import threading
from pathlib import Path

from tests.support.programs import free_port, require, serving

USERNAME = "ada"
PASSWORD = "made-up-p4ss"


class FtpServer:
    def __init__(self, root, port, username=USERNAME):
        self.root = root
        self.port = port
        self.uri = f"ftp://127.0.0.1:{port}"
        self.options = {"username": username, "password": PASSWORD}


@contextlib.contextmanager
def running_ftp(root, *, without=(), terse=False, forbidden=(), perm="elradfmwMT", **overrides):
    """Serve `root` in a thread.

    `without` names commands that the server does not know, and `forbidden` folders that the user
    may not read. A `terse` server gives no reason for a refusal. `perm` holds pyftpdlib's letters
    for the user's rights, and `overrides` go into the handler.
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

    Handler.authorizer.add_user(USERNAME, PASSWORD, str(root), perm=perm)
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


@contextlib.contextmanager
def running_vsftpd(root, *, upload_only=False):
    """Serve `root` anonymously. It has no MLST, and lists only what all the world may read.

    Run so, it cannot change its root: `uri` has the folder's whole path.
    """
    port = free_port()
    root.chmod(0o755)
    settings = {
        "run_as_launching_user": "YES",
        "seccomp_sandbox": "NO",
        "background": "NO",
        "listen": "YES",
        "listen_address": "127.0.0.1",
        "listen_port": port,
        "anonymous_enable": "YES",
        "ftp_username": getpass.getuser(),
        "anon_root": root,
        "anon_umask": "022",
        "write_enable": "YES",
        "anon_upload_enable": "YES",
        "anon_mkdir_write_enable": "YES",
        "anon_other_write_enable": "NO" if upload_only else "YES",
    }
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "vsftpd.conf")
        config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        with serving([require("vsftpd"), config], port):
            server = FtpServer(root, port, "anonymous")
            server.uri += str(root)
            yield server


@contextlib.contextmanager
def running_rclone_ftp(root):
    """It has no MLST, gives directories a size, and answers 450 for what is absent."""
    port = free_port()
    command = [require("rclone"), "serve", "ftp", root, "--addr", f"127.0.0.1:{port}"]
    command += ["--user", USERNAME, "--pass", PASSWORD, "--public-ip", "127.0.0.1"]
    # With no cache at all, it grows slower with each folder.
    with serving([*command, "--dir-cache-time", "100ms", "--config", os.devnull], port):
        yield FtpServer(root, port)
