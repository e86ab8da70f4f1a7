"""What the app sends down a slow link, and how soon. All in a real 80x24 truecolour pty."""

import statistics
import threading
import time
from itertools import pairwise

from benchmarks.homes import scratch_user, user_with_fleets
from benchmarks.report import figure
from benchmarks.start import peak_mib
from gpu_tui.fleets.journal import JournalWriter, Started
from gpu_tui.fleets.record import FleetFolder
from tests.terminal import Terminal
from tests.user import User

URN = "urn:pulumi:lab::gpu-tui::gpu-tui:index:Fleet$gcp:compute/instance:Instance::node-{}"


def engine_event(number: int) -> dict:
    """Steps on 200 resources, among diagnostics that all show in the log."""
    urn = URN.format(number // 500 % 200)
    if number % 500 in (0, 499):
        kind = "resOutputsEvent" if number % 500 else "resourcePreEvent"
        return {kind: {"metadata": {"op": "create", "urn": urn}}}
    message = f"event {number}: still waiting for the instance to be created"
    return {"diagnosticEvent": {"urn": urn, "severity": "info", "message": message}}


def new_journal(user: User) -> JournalWriter:
    return JournalWriter(FleetFolder(user.home, "fleet-000"), Started("up", "fleet-000", "gcp"))


def keys_and_idling(terminal: Terminal) -> None:
    terminal.sees("fleet-010")
    terminal.read_for(6)
    assert terminal.text.count("4/4/4") > 10, terminal.text
    figure("Idle list", terminal.read_for(5) / 5, "B/s", 0)
    moves = [terminal.send("j") or terminal.read_for(0.3) for _ in range(9)]
    figure("Cursor move", statistics.median(moves), "B", 1000)
    terminal.step("go", "Per GPU↑")
    filtering(terminal, "the offers")
    for _ in range(2):
        terminal.send("\x1b")
        terminal.read_for(0.5)


def filtering(terminal: Terminal, what: str) -> None:
    terminal.step("/", "Search")
    terminal.read_for(1)
    waits = []
    for key in "us-central" + "\x7f" * 10:
        pressed = time.monotonic()
        terminal.send(key)
        terminal.read_for(0.4)
        waits.append(terminal.arrived - pressed)
    figure(f"Filtering {what}: slowest of 20 keys", max(waits) * 1000, "ms", 100)


def wizard() -> None:
    """The longest list: eight GPUs of any model, anywhere, at any pricing."""
    with scratch_user() as user, Terminal(user.command(), user.environment()) as terminal:
        terminal.sees("keys")
        terminal.step("n", "What do you need?")
        terminal.step("g\r8\r\rG\r", "candidates, cheapest first")
        terminal.read_for(6)  # for the worker to warm up
        filtering(terminal, "in the wizard")


def latency(terminal: Terminal, user: User) -> None:
    journal = new_journal(user)
    terminal.step("l", "up fleet-000", "running")
    delays = []
    for number in range(1, 101):
        terminal.read_for(0.05 + number % 7 / 100)  # out of step with the app's polling
        written = time.monotonic()
        journal.write(engine_event(number))
        delays.append(terminal.sees(f"event {number}:") - written)
    figure("Event to screen, p95 of 100", sorted(delays)[94] * 1000, "ms", 100)
    journal.close()
    terminal.step("\x1b", "Fleets")


def flood(terminal: Terminal, user: User) -> None:
    """While the log follows, the app draws all the time; so a silence is a stall."""
    journal = new_journal(user)
    terminal.step("l", "up fleet-000", "running")
    terminal.read_for(1)
    before, started = peak_mib(terminal.process), time.monotonic()

    def write() -> None:
        for number in range(100_000):
            journal.write(engine_event(number))
            if number % 50 == 0:
                time.sleep(max(0, started + number / 5000 - time.monotonic()))

    writer = threading.Thread(target=write)
    writer.start()
    arrivals = []
    while writer.is_alive():
        if terminal.read(0.05, draw=False):
            arrivals.append(terminal.arrived)
    journal.note("the last line")
    took = terminal.sees("the last line") - started
    stall = max(later - earlier for earlier, later in pairwise(arrivals))
    figure("100,000 events at 5,000/s: longest stall", stall * 1000, "ms", 100, f"in {took:.1f} s")
    figure("  added memory", peak_mib(terminal.process) - before, "MiB", 40)
    journal.close()


def running_deploy() -> None:
    with scratch_user(delay=3) as user:
        user.save("lab", "gcp", scale={"count": 10})
        with Terminal(user.command(), user.environment()) as terminal:
            terminal.sees("lab", "keys")
            terminal.step("u", "y apply")
            started, before = terminal.step("y", "Resources"), len(terminal.output)
            seconds = terminal.sees("succeeded") - started
            rate = (len(terminal.output) - before) / seconds
    figure("A running deploy of 10 nodes, 3 s a step", rate, "B/s", 5000)


def main() -> None:
    with user_with_fleets(20) as user, Terminal(user.command(), user.environment()) as terminal:
        keys_and_idling(terminal)
        latency(terminal, user)
        flood(terminal, user)
    wizard()
    running_deploy()


if __name__ == "__main__":
    main()
