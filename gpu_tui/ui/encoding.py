"""The terminal's encoding. Textual draws, and reads keys, only in UTF-8."""

import codecs
import os
import sys
from functools import partial

from textual.drivers import linux_driver

from gpu_tui.base.errors import GpuTuiError


def use_utf8() -> None:
    """Raise unless the locale is UTF-8, and let a typed byte that is not become U+FFFD."""
    encoding = sys.stderr.encoding  # the stream that Textual draws on
    if codecs.lookup(encoding).name != "utf-8":
        is_forced = os.environ.get("PYTHONIOENCODING")
        setting = "PYTHONIOENCODING=utf-8" if is_forced else "LC_ALL=C.UTF-8"
        raise GpuTuiError(
            f"The app needs UTF-8, and this terminal's encoding is {encoding}.",
            f"Switch the terminal to UTF-8 and set {setting}, or use the commands: gpu-tui --help",
        )
    # Textual's own decoder is strict, and one such byte would end the app.
    forgiving = partial(codecs.getincrementaldecoder("utf-8"), errors="replace")
    vars(linux_driver)["getincrementaldecoder"] = lambda _: forgiving
