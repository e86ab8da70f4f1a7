"""A stand-in for Vault on loopback, which hands the engine a key for a stack's secrets.

Deriving that key from a passphrase takes half of each engine call. A test that is about the
passphrase, or about what is stored, asks for the `passphrase` fixture and goes without this.
"""

import base64
import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from gpu_tui.base.files import write_atomically
from gpu_tui.operations.worker.engine.stack import FleetStack

ADDRESS = "VAULT_SERVER_URL"
_KEY = base64.b64encode(bytes(32)).decode()


class _Decrypt(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": {"plaintext": _KEY}}).encode())

    def log_message(self, *arguments):
        return


@contextmanager
def serving():
    """Yield the server's URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Decrypt) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def use_for_new_stacks(patch):
    """Give each new local stack this secrets provider, for as long as `ADDRESS` is set."""
    create = FleetStack.create_empty

    def create_with_vault(stack):
        create(stack)
        if ADDRESS in os.environ and stack.folder.home.sandbox and not stack.backend:
            settings = "secretsprovider: hashivault://tests\nencryptedkey: a2V5\n"
            write_atomically(stack._settings, settings)

    patch(FleetStack, "create_empty", create_with_vault)
