"""A SOCKS5 proxy (RFC 1928 and 1929) on loopback, which forwards to one loopback port only."""

import select
import socket
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        self.rfile.read(1)
        self._counted()  # the methods that the client offers
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            self.rfile.read(1)
            accepted = (self._counted().decode(), self._counted().decode()) == self.server.login
            self.wfile.write(b"\x01\x00" if accepted else b"\x01\x01")
            if not accepted:
                return
        is_name = self.rfile.read(4)[3] == 3
        host = self._counted().decode() if is_name else socket.inet_ntoa(self.rfile.read(4))
        self.server.asked.append((host, int.from_bytes(self.rfile.read(2))))
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            other = {self.connection: target, target: self.connection}
            while chunk := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(chunk)

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])


@contextmanager
def socks_proxy(target_port, login=None):
    """`asked` lists the hosts and ports that clients wanted. `login` is (user, password)."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads = True
        server.target_port, server.login, server.asked = target_port, login, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
