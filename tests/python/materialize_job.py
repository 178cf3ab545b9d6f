"""One rank that materialises. Usage: materialize_job.py FOLDER LOG [WORKERS [NUMBER TO DIE AT]]"""

import os
import signal
import sys
import time

import ddpstream as ds

SIZE = 8192


def encode(n):
    if str(n) in sys.argv[4:]:
        os.kill(os.getpid(), signal.SIGKILL)
    os.write(log, f"{os.getpid()}\n".encode())
    time.sleep(0.0005)
    return [n] * (n % 3 + 1)


if __name__ == "__main__":
    log = os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    stored = (
        ds.source(range(SIZE)) | ds.Map(encode) | ds.Materialize(sys.argv[1]) | ds.RankShard(0, 1)
    )
    if sys.argv[3] != "0":
        stored |= ds.WorkerShard(int(sys.argv[3]))
    documents = [document for batch in (stored | ds.Batch(512)).epoch(0) for document in batch]
    assert documents == [[n] * (n % 3 + 1) for n in range(SIZE)]
