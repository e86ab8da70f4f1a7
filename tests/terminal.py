"""A command in a real pty, and the screen that it has drawn."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

import pyte


class Terminal:
    def __init__(self, command, environment=None, size=(80, 24), cwd=None):
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self.output = b""
        self._master, slave = pty.openpty()
        self._set_size(*size)
        self.started = time.monotonic()
        self.arrived = self.started  # when the latest output came
        self.process = subprocess.Popen(
            command,
            env={**(environment or os.environ), "TERM": "xterm-256color", "COLORTERM": "truecolor"},
            cwd=cwd,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    def _set_size(self, columns, rows):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    @property
    def text(self):
        return "\n".join(self._screen.display)

    @property
    def cells(self):
        """With their colours."""
        screen = self._screen
        return [[screen.buffer[y][x] for x in range(screen.columns)] for y in range(screen.lines)]

    def send(self, keys):
        os.write(self._master, keys.encode(errors="surrogateescape"))

    def read(self, timeout, draw=True):
        """Returns how many bytes came. Drawing them is slow, and can be left out."""
        if not select.select([self._master], [], [], max(0, timeout))[0]:
            return 0
        try:
            chunk = os.read(self._master, 1 << 16)
        except OSError:  # the command has ended
            time.sleep(min(timeout, 0.01))
            return 0
        self.arrived = time.monotonic()
        self.output += chunk
        if draw:
            self._stream.feed(chunk)
        return len(chunk)

    def read_for(self, seconds):
        deadline, count = time.monotonic() + seconds, 0
        while time.monotonic() < deadline:
            count += self.read(deadline - time.monotonic())
        return count

    def sees(self, *texts, timeout=60):
        """Returns when the output that completed them arrived."""
        deadline = time.monotonic() + timeout
        while not all(text in self.text for text in texts):
            assert time.monotonic() < deadline, f"never saw {texts}:\n{self.text}"
            while not self.read(0.1) and time.monotonic() < deadline:
                continue
        return self.arrived

    def step(self, keys, *texts):
        self.send(keys)
        return self.sees(*texts)

    def ends(self, timeout=60):
        deadline = time.monotonic() + timeout
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"it never ended:\n{self.text}"
            self.read(0.05) if self._master is not None else time.sleep(0.05)
        while self._master is not None and self.read(0.05):
            continue
        return self.process.returncode
