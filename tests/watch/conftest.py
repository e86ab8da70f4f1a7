import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def news(user):
    """What the user's webhook has been told."""
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        user.home.config.mkdir(exist_ok=True)
        user.home.config_file.write_text(f'webhook = "http://127.0.0.1:{server.server_port}/"\n')
        yield received
        server.shutdown()
