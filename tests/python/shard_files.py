"""Shards for tests, and an HTTP server on loopback that takes range requests."""

import http.server
import io
import json
import re
import tarfile
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import ddpstream as ds

KINDS = ["tar", "tar.gz", "jsonl.zst", "parquet", "json"]


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, data in members:
            member = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def write_shards(folder, kind, counts, pad=lambda number: "", group=4):
    """The samples are numbered from 0 through all shards."""
    folder.mkdir(exist_ok=True)
    end = 0
    for shard, count in enumerate(counts):
        path, end = folder / f"{shard:04}.{kind}", end + count
        rows = [{"n": n, "pad": pad(n)} for n in range(end - count, end)]
        if kind.startswith("tar"):
            members = [(f"{r['n']}.{name}", str(r[name]).encode()) for r in rows for name in r]
            write_tar(path, members, "w:gz" if kind.endswith("gz") else "w")
        elif kind == "parquet":
            schema = pa.schema({"n": pa.int64(), "pad": pa.string()})
            pq.write_table(pa.Table.from_pylist(rows, schema), path, row_group_size=group)
        elif kind == "json":
            path.write_text(json.dumps(rows))
        else:
            with pa.output_stream(str(path)) as out:
                out.write("".join(json.dumps(row) + "\n" for row in rows).encode())
    return folder


def load_json(path):
    return json.loads(Path(path).read_text())


def number_of(sample):
    return int((json.loads(sample) if isinstance(sample, str) else sample)["n"])


def numbers_in(place, kind, **options):
    pattern = f"{place}/*.{kind}"
    if kind == "json":
        samples = ds.from_shards(pattern, load_json, **options)
    elif kind == "parquet":
        samples = ds.parquet(pattern, columns=["n", "pad"], **options)
    else:
        samples = (ds.tar if kind.startswith("tar") else ds.lines)(pattern, **options)
    return samples | ds.Map(number_of)


def all_of(samples, epoch=0):
    return [
        one for batch in (samples | ds.RankShard(0, 1) | ds.Batch(64)).epoch(epoch) for one in batch
    ]


class Ranges(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.server.refusals:
            return self.send_error(self.server.refusals.pop())
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not wanted or self.server.ignores_ranges:
            return super().do_GET()
        with open(self.translate_path(self.path), "rb") as file:
            file.seek(int(wanted[1]))
            body = file.read(int(wanted[2]) - int(wanted[1]) + 1)
        self.send_response(206)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class WebServer(http.server.ThreadingHTTPServer):
    request_queue_size = 128
    ignores_ranges = False
    refusals = ()

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), lambda *given: Ranges(*given, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
