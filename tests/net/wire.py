"""A loopback server that sends exactly the bytes it is told to, and a proxy built on it."""

import re
import select
import socket
import threading
import time
from contextlib import suppress

CLOSE = object()


def response(body=b"hello", *headers, status=b"200 OK"):
    lines = [b"HTTP/1.1 " + status, *headers, b"Content-Length: %d" % len(body)]
    return b"\r\n".join(lines) + b"\r\n\r\n" + body


def eventually(condition):
    ends_at = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < ends_at, "the condition never came true"
        time.sleep(0.005)


def drip(data, pause=0.02):
    return [step for byte in data for step in (bytes([byte]), pause)]


class WireServer:
    """Answers the n-th request with the n-th script, and later ones with their own target.

    A script is one step or a list of steps: bytes to send, seconds to pause, a function of the socket, or CLOSE.
    With `greeting`, a connection gets that script at once, and no request is read.
    """

    def __init__(self, *scripts, tls=None, greeting=None):
        self.requests = []
        self.accepted = 0
        self.open = set()
        self._scripts = list(scripts)
        self._tls = tls
        self._greeting = greeting
        self._stopped = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def url(self, path="/", host="127.0.0.1"):
        return f"{'https' if self._tls else 'http'}://{host}:{self.port}{path}"

    def stop(self):
        if not self._stopped.is_set():
            self._stopped.set()
            socket.create_connection(("127.0.0.1", self.port)).close()
            self._acceptor.join()
            self._listener.close()

    def _accept(self):
        while True:
            sock, _ = self._listener.accept()
            if self._stopped.is_set():
                sock.close()
                return
            self.accepted += 1
            self.open.add(self.accepted)
            threading.Thread(target=self._serve, args=(sock, self.accepted), daemon=True).start()

    def _serve(self, sock, number):
        with suppress(OSError):
            sock.settimeout(60)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._greeting:
                self._play(sock, self._greeting)
            else:
                sock = self._tls.wrap_socket(sock, server_side=True) if self._tls else sock
                while (request := _read_request(sock)) and self._play(sock, self._script_for(request)):
                    pass
        sock.close()
        self.open.discard(number)

    def _script_for(self, request):
        self.requests.append(request)
        return self._scripts.pop(0) if self._scripts else response(request.split()[1])

    def _play(self, sock, script):
        for step in script if isinstance(script, list) else [script]:
            if step is CLOSE or self._stopped.is_set():
                return False
            if isinstance(step, bytes):
                sock.sendall(step)
            elif callable(step):
                step(sock)
            else:
                self._stopped.wait(step)
        return True


def tunnel_to(server):
    """The script of a proxy that accepts a CONNECT. It relays to that server, whatever was asked for."""

    def relay(client):
        with socket.create_connection(("127.0.0.1", server.port)) as upstream:
            while ready := select.select([client, upstream], [], [], 60)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                (upstream if ready[0] is client else client).sendall(data)

    return [b"HTTP/1.1 200 Connection established\r\n\r\n", relay, CLOSE]


def _is_whole(request):
    head, blank_line, body = request.partition(b"\r\n\r\n")
    if b"Transfer-Encoding: chunked" in head:
        return body.endswith(b"0\r\n\r\n")
    length = re.search(rb"Content-Length: (\d+)", head)
    return blank_line and len(body) >= (int(length[1]) if length else 0)


def _read_request(sock):
    request = b""
    while not _is_whole(request):
        if not (data := sock.recv(65536)):
            return None
        request += data
    return request
