import gc
import os
import socket
import sys

gc.disable()  # while the SDKs load: they make millions of objects and no garbage

from gpu_tui.base.paths import Home  # noqa: E402
from gpu_tui.operations.worker.serving import serve  # noqa: E402

serve(Home.from_arguments(sys.argv[1:5]), socket.socket(fileno=int(sys.argv[5])))
os._exit(0)  # without waiting for provider threads that a cancel has abandoned
