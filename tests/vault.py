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
_PROVIDER = "hashivault://tests"
_KEY = base64.b64encode(bytes(32)).decode()


class _Transit(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": {"plaintext": _KEY, "ciphertext": "key"}}).encode())

    def log_message(self, *arguments):
        return


@contextmanager
def serving():
    """Yield the server's URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Transit) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def use_for_new_stacks(patch):
    """Give each new stack of the sandbox this secrets provider, for as long as `ADDRESS` is set."""
    create = FleetStack.create_empty

    def create_with_vault(stack):
        if uses_vault := ADDRESS in os.environ and stack.folder.home.sandbox:
            stack.workspace.secrets_provider = _PROVIDER
        create(stack)
        if uses_vault and not stack.backend:  # a local stack is created without the engine
            write_atomically(stack._settings, f"secretsprovider: {_PROVIDER}\nencryptedkey: a2V5\n")

    patch(FleetStack, "create_empty", create_with_vault)
