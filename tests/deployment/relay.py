"""A TCP relay between two loopback ports, with which a test stages outages and failovers."""

import contextlib
import select
import socket
import threading
import time
from socketserver import BaseRequestHandler, ThreadingTCPServer


class _Pipe(BaseRequestHandler):
    def handle(self):
        relay, era = self.server, self.server.era
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", relay.target)) as upstream:
            other = {self.request: upstream, upstream: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not relay.is_cut and era == relay.era:
                for source in select.select(list(other), [], [], 0.1)[0]:
                    if relay.is_cut or not (data := source.recv(65_536)):
                        return
                    if era == relay.era:
                        other[source].sendall(data)
        while not relay.is_cut and era != relay.era:
            time.sleep(0.1)


class _Relay(ThreadingTCPServer):
    request_queue_size = 128
    is_cut = False
    era = 0

    def silence(self):
        """The connections that are open stay so, and carry nothing more."""
        self.era += 1


@contextlib.contextmanager
def relay_to(port):
    """Yields a relay with a `port` to connect to, a `target` for new connections, and a switch, `is_cut`."""
    with _Relay(("127.0.0.1", 0), _Pipe) as relay:
        relay.target, relay.port = port, relay.server_address[1]
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.is_cut = True
            relay.shutdown()
