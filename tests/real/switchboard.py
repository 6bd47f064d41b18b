"""A TCP proxy that hands connections to its backends in turn, and cuts them when it is told to."""

import contextlib
import itertools
import random
import socket
import socketserver
import threading


class Switchboard(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, *ports: int) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.port: int = self.server_address[1]
        self.backends = itertools.cycle(zip(ports, [*ports[1:], ports[0]], strict=True))
        self.open: set[socket.socket] = set()
        self.is_up = True
        # Each connection is cut after up to this many more bytes towards its client.
        self.cuts_within: dict[socket.socket, int] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.cut()
        self.server_close()

    def connect(self) -> socket.socket:
        """As a load balancer does, it tries the next backend if one refuses."""
        first, second = next(self.backends)
        try:
            return socket.create_connection(("127.0.0.1", first))
        except ConnectionRefusedError:
            return socket.create_connection(("127.0.0.1", second))

    def cut(self) -> None:
        for client in list(self.open):
            hang_up(client)

    def cut_soon(self, chance: random.Random) -> None:
        """At any byte, so also within an event, or between an event and its bookmark."""
        self.cuts_within = {client: chance.randrange(4000) for client in list(self.open)}


def hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Connection(socketserver.BaseRequestHandler):
    server: Switchboard

    def handle(self) -> None:
        if not self.server.is_up:
            return
        with self.server.connect() as backend:
            self.server.open.add(self.request)
            upload = threading.Thread(target=self.copy, args=(self.request, backend), daemon=True)
            upload.start()
            self.copy(backend, self.request)
            upload.join()
            self.server.open.discard(self.request)

    def copy(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                left = self.server.cuts_within.get(sink)
                sink.sendall(data[:left])
                if left is not None:
                    if left <= len(data):
                        break
                    self.server.cuts_within[sink] = left - len(data)
        hang_up(source)
        hang_up(sink)
