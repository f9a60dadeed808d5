"""Servers that the tests start, on loopback only."""

import json
import os
import re
import socket
import ssl
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler, TCPServer, ThreadingTCPServer
from typing import TypeVar

LOOPBACK = "127.0.0.1"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
Server = TypeVar("Server", bound=TCPServer)


class SeaweedFS:
    """A real S3 server, with one bucket."""

    KEY, SECRET, BUCKET = "tester", "not a secret", "bucket"

    def __init__(self, folder: Path) -> None:
        services = ["master", "volume", "filer", "s3"]
        names = [f"{service}.port{kind}" for service in services for kind in ["", ".grpc"]]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        keys = [{"accessKey": self.KEY, "secretKey": self.SECRET}]
        user = {"name": "tester", "credentials": keys, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        command = ["weed", "server", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-dir=."]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
        command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"]
        command += [f"-{name}={port}" for name, port in self.ports.items()]
        self.log = folder / "log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def wait(self) -> None:
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((LOOPBACK, self.ports["s3.port"])):
                return self.put("ready", b"yes")
            time.sleep(0.2)
        raise RuntimeError(f"SeaweedFS did not start:\n{self.log.read_text()[-3000:]}")

    def stop(self) -> None:
        self.process.kill()  # It has nothing worth saving.
        self.process.wait()
        for port in self.ports.values():
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()

    def put(self, key: str, contents: bytes) -> None:
        """Goes round S3, to the file system behind it."""
        url = f"http://{LOOPBACK}:{self.ports['filer.port']}/buckets/{self.BUCKET}/{key}"
        DIRECT.open(urllib.request.Request(url, contents, method="PUT"), timeout=60).close()

    def names(self, folder: str) -> list[str]:
        """The entries of a folder in the file system behind S3, which has one for open uploads."""
        url = f"http://{LOOPBACK}:{self.ports['filer.port']}/buckets/{self.BUCKET}/{folder}/"
        request = urllib.request.Request(url, headers={"Accept": "application/json"})
        with DIRECT.open(request, timeout=60) as reply:
            return [entry["FullPath"] for entry in json.load(reply)["Entries"] or []]


class Website(ThreadingHTTPServer):
    """Serves `files` over TLS, and notes which ranges are asked for, and how many at once."""

    request_queue_size = 64

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__((LOOPBACK, 0), Page)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.files: dict[str, bytes] = {}
        self.has_ranges = self.has_tags = True
        self.tls, self.tag_varies = tls, False
        self.pause = 0  # Seconds, before the last byte of each reply.
        self.ranges: list[range] = []
        self.open_requests: set[object] = set()
        self.most_at_once = 0


class Page(BaseHTTPRequestHandler):
    server: Website
    protocol_version = "HTTP/1.1"

    def do_HEAD(self) -> None:
        self.start_reply()

    def do_GET(self) -> None:
        site = self.server
        site.open_requests.add(self)
        time.sleep(0.1)  # A distant server.
        site.most_at_once = max(site.most_at_once, len(site.open_requests))
        site.open_requests.remove(self)
        body = self.start_reply()
        self.wfile.write(body[:-1])
        time.sleep(site.pause)
        self.wfile.write(body[-1:])

    def start_reply(self) -> bytes:
        site, body = self.server, self.server.files.get(self.path, b"")
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(404 if not body else 206 if wanted and site.has_ranges else 200)
        if site.has_tags:
            self.send_header("ETag", f'"{time.time_ns() if site.tag_varies else hash(body)}"')
        if wanted and site.has_ranges:
            part = range(int(wanted[1]), int(wanted[2]) + 1)
            site.ranges.append(part)
            self.send_header("Content-Range", f"bytes {part[0]}-{part[-1]}/{len(body)}")
            body = body[part.start : part.stop]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_: object) -> None:
        pass


class Relay(ThreadingTCPServer):
    """A bad network before `port`: it drops a connection midway through a reply, `drops` times."""

    daemon_threads = True
    DROPS_AFTER = 50_000

    def __init__(self, port: int) -> None:
        super().__init__((LOOPBACK, 0), Line)
        self.port, self.drops = port, 0


class Line(BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        with suppress(OSError), socket.create_connection((LOOPBACK, self.server.port)) as far:
            self.reply_bytes = 0
            threading.Thread(target=self.pass_requests, args=[far], daemon=True).start()
            while data := far.recv(4096):
                self.reply_bytes += len(data)
                if self.reply_bytes > Relay.DROPS_AFTER and self.server.drops > 0:
                    self.server.drops -= 1
                    break
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)

    def pass_requests(self, far: socket.socket) -> None:
        with suppress(OSError):
            while data := self.request.recv(65536):
                self.reply_bytes = 0
                far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)


@contextmanager
def serving(server: Server) -> Iterator[Server]:
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def worker(token: str) -> Iterator[str]:
    """The address of a `sortie worker`."""
    command = ["sortie", "worker", f"--listen={LOOPBACK}:0"]
    environment = os.environ | {"SORTIE_TOKEN": token}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in sockets]
