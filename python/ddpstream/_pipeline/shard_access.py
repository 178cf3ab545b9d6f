"""Lets a rank's workers read the blocks that the rank loads, so that each is fetched once."""

import atexit
import itertools
import os
import pickle
import secrets
import socket
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError, current_process
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

from .._native import Error, ShardLayout, ShardPass, ShardReader
from .._ranks import dataloader_worker
from .nodes import Once
from .transport import packed


class ShardAccess:
    """One source's samples. A worker asks its rank for them, and any other process opens it."""

    def __init__(self, open_reader: Callable[[], ShardReader]) -> None:
        self._open_reader, self._reader = open_reader, Once[ShardReader]()
        self._held = 1
        self._served: tuple[str, int, ShardLayout] | None = None
        self._connection = Once[Connection]()

    def reader(self) -> ShardReader:
        return self._reader.get(self._open, of_table=True)

    def _open(self) -> ShardReader:
        reader = self._open_reader()
        if not self._rank():  # A worker opens it only to describe it.
            self._served = *server.register(self), reader.layout
        return reader

    def _rank(self) -> tuple[str, int, ShardLayout] | None:
        worker = dataloader_worker()
        return self._served if worker and hasattr(worker.dataset, "serves_a_rank") else None

    def layout(self) -> ShardLayout:
        return rank[2] if (rank := self._rank()) else self.reader().layout

    def require_budget(self, held: int) -> None:
        self._held = held
        if not self._rank():
            self.reader().require_budget(held)

    def begin_pass(self, held: int) -> ShardPass | None:
        """For a worker, the rank keeps a pass open as long as the connection is."""
        self._held = held
        return None if self._rank() else ShardPass(self.reader(), held)

    def read(self, indices: list[int], coming: list[int]) -> list[Any]:
        if not (rank := self._rank()):
            return self.reader().read(indices, coming)
        try:
            connection = self._connection.get(lambda: _connect(rank[0]), of_table=True)
            connection.send((rank[1], self._held, indices, coming))
            answer: list[Any] | Exception = pickle.loads(connection.recv_bytes())
        except (OSError, EOFError):
            raise Error("the rank that loads this worker's shards has ended") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _connect(address: str) -> Connection:
    return Client(address, "AF_UNIX", authkey=current_process().authkey)


class Server:
    """Answers workers on a Unix socket with no file, after multiprocessing's authentication."""

    def __init__(self) -> None:
        self.address = f"\0ddpstream-{secrets.token_hex(8)}"
        self.sources = weakref.WeakValueDictionary[int, ShardAccess]()
        self.numbers = itertools.count()
        self.listener: Listener | None = None
        self.handlers: dict[Connection, threading.Thread] = {}

    def register(self, access: ShardAccess) -> tuple[str, int]:
        self.sources[number := next(self.numbers)] = access
        return self.address, number

    def start(self) -> None:
        if self.sources and not self.listener:
            self.listener = Listener(self.address, "AF_UNIX", 128, current_process().authkey)
            threading.Thread(target=self._accept, args=[self.listener], daemon=True).start()

    def _accept(self, listener: Listener) -> None:
        while True:
            with suppress(AuthenticationError, ConnectionError, EOFError):
                connection = listener.accept()
                handler = threading.Thread(target=self._serve, args=[connection], daemon=True)
                self.handlers[connection] = handler
                handler.start()

    def _serve(self, connection: Connection) -> None:
        passing: ShardPass | None = None
        with connection, suppress(OSError, EOFError):
            while True:
                number, held, indices, coming = connection.recv()
                try:
                    reader = self.sources[number].reader()
                    passing = passing or ShardPass(reader, held)
                    answer = packed(reader.read(indices, coming))
                except Exception as error:
                    answer = packed(_portable(error))
                connection.send_bytes(answer)
        if passing:
            passing.close()
        del self.handlers[connection]

    def stop(self) -> None:
        """No thread may be loading when the interpreter shuts down."""
        for connection, handler in list(self.handlers.items()):
            with suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as copy:
                copy.shutdown(socket.SHUT_RDWR)
            handler.join()

    def leave_to_parent(self) -> None:
        """A forked child closes the sockets, so that workers notice if their rank dies."""
        for connection in self.handlers:
            connection.close()
        if self.listener:
            self.listener.close()
        Server.__init__(self)


def _portable(error: Exception) -> Exception:
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return copy


server = Server()
atexit.register(server.stop)
os.register_at_fork(after_in_child=server.leave_to_parent)
