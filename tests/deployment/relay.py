"""A TCP relay between two loopback ports, which a test can cut to stage an outage."""

import contextlib
import select
import socket
import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer


class _Pipe(BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            other = {self.request: upstream, upstream: self.request}
            while not self.server.is_cut:
                for source in select.select(list(other), [], [], 0.02)[0]:
                    if self.server.is_cut or not (data := source.recv(65_536)):
                        return
                    other[source].sendall(data)


@contextlib.contextmanager
def relay_to(port):
    """Yields an object with a `port` to connect to, and a switch, `is_cut`."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Pipe) as relay:
        relay.target, relay.port, relay.is_cut = port, relay.server_address[1], False
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.is_cut = True
            relay.shutdown()
