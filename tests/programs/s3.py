"""A real S3 server on loopback, and a proxy that makes it slow or unreliable."""

import contextlib
import http.client
import http.server
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from programs import Job, free_port, wait_until
from pyarrow import fs

BUCKET = "bucket"
KEY, SECRET, REGION = "dummy", "dummysecret", "us-east-1"

THEN = "Fri, 01 Mar 2024 00:00:00 GMT"


def environment(port):
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }


class Server:
    """SeaweedFS, with one bucket. Given a certificate and its key, it also serves HTTPS."""

    def __init__(self, folder, volumes=32, certificate=None, key=None):
        services = ["master", "volume", "filer", "s3"]
        names = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
        tls = [f"-s3.cert.file={certificate}", f"-s3.key.file={key}"] if certificate else []
        names += ["s3.port.https"] * bool(tls)
        free = set()
        while len(free) < len(names):
            free.add(free_port())
        ports = dict(zip(names, free, strict=True))
        self.port, self.https_port = ports["s3.port"], ports.get("s3.port.https")
        self.env = environment(self.port)
        self.job = Job(
            Path(sys.executable).with_name("weed"),
            *["server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"],
            *["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"],
            f"-volume.max={volumes}",
            *(f"-{name}={port}" for name, port in ports.items()),
            *tls,
            env=self.env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.files = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region=REGION,
            endpoint_override=self.env["AWS_ENDPOINT_URL"],
            allow_bucket_creation=True,
        )

    def __enter__(self):
        def ready():
            with contextlib.suppress(OSError):
                self.files.create_dir(BUCKET)
                self.put("ready", b"yes")
                return True
            time.sleep(0.2)

        try:
            wait_until(ready, seconds=90)
        except BaseException:
            self.job.kill()
            raise
        return self

    def __exit__(self, *_):
        self.job.kill()  # It takes 30 s to stop when it is asked to.
        self.job.process.wait()

    def put(self, key, data):
        with self.files.open_output_stream(f"{BUCKET}/{key}", compression=None) as out:
            out.write(data)

    def get(self, key):
        return self.files.open_input_file(f"{BUCKET}/{key}").read()

    def upload(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"s3://{BUCKET}/{prefix}"


class Forward(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        proxy = self.server
        request = (self.command, self.path, self.headers["Range"])
        with proxy.lock:
            proxy.requests[request] += 1
            refused = proxy.refuses(self.command, self.path, proxy.requests[request])
        time.sleep(proxy.delay)
        if refused:
            status, code = proxy.refusal
            body = f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode()
            body = body if code and self.command == "GET" else b""
            return self.answer(status, [("Content-Length", str(len(body)))], body)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.target)) as server:
            server.request(self.command, self.path, headers=dict(self.headers))
            response = server.getresponse()
            body = response.read()
        with proxy.lock:
            proxy.bytes += len(body)
        headers = [item for item in response.getheaders() if item[0] != "Transfer-Encoding"]
        if proxy.stops_the_clock:
            headers = [(name, THEN if name == "Last-Modified" else text) for name, text in headers]
        if not response.getheader("Content-Length"):
            headers.append(("Content-Length", str(len(body))))
        return self.answer(response.status, headers, body)

    do_HEAD = do_GET

    def answer(self, status, headers, body):
        with contextlib.suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


class Proxy(http.server.ThreadingHTTPServer):
    """For reading only. `refuses(method, path, times asked)` says when to answer with the
    `refusal`, which is a status and the code in its body.
    """

    request_queue_size = 128
    stops_the_clock = False  # So that every object was written in the same second.

    def __init__(self, server, refuses=lambda *_: False, delay=0.0, refusal=(503, None)):
        super().__init__(("127.0.0.1", 0), Forward)
        self.target, self.refuses, self.delay = server.port, refuses, delay
        self.refusal = refusal
        self.env = environment(self.server_address[1])
        self.lock = threading.Lock()
        self.requests = Counter()
        self.bytes = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
