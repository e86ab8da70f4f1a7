"""One command on all of a fleet's nodes at once."""

import asyncio
import codecs
import io
import os
import re
import shlex
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError, UsageError, error_text
from gpu_tui.base.text import printable
from gpu_tui.model.inventory import Node
from gpu_tui.nodes.names import checked_address, require_nodes
from gpu_tui.nodes.process import STDERR, STDOUT, allow_open_files, run_process
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.nodes.ssh_errors import error_summary
from gpu_tui.nodes.transport import NO_CONNECTION, Reply, connection_fault, last_line, sh

MAX_LINE = 64 * 1024
_DETACH_TIMEOUT_S = 60
_KEPT_BYTES = 8192  # enough for ssh's longest complaint
# In the environment of all that runs for the user, so that the idle limit can see it.
WORK_MARK = "GPU_TUI_WORK=1"

Result = TypeVar("Result")
OnLine = Callable[[Node, str, bool], None]  # the node, the line, and whether it came on stderr

# Left to choose, NCCL and Gloo may take the public interface, which is firewalled between nodes,
# and hang. Takes the node's private address from the arguments.
CHOOSE_INTERFACE = """
if [ -n "$1" ]; then
  interface=$(PATH=$PATH:/usr/sbin:/sbin; ip -o addr show to "$1" 2>/dev/null |
    awk '{ print $2; exit }')
  if [ -n "$interface" ]; then
    export NCCL_SOCKET_IFNAME="${NCCL_SOCKET_IFNAME-$interface}"
    export GLOO_SOCKET_IFNAME="${GLOO_SOCKET_IFNAME-$interface}"
  fi
fi
shift
"""
# Without a terminal, sshd lets a command run on after its connection has gone. Our stdin stays
# open for as long as we are there, so its end is the sign to stop the command.
_ATTACHED = """
exec 3<&0 </dev/null
{ read -r _ <&3; kill 0; } >/dev/null 2>&1 &
env "$@" 3<&-
status=$?
kill $!
exit $status
"""
_DETACHED = """
log=$HOME/.gpu-tui/logs/$1
check=$2
shift 2
for last; do :; done
sh -c "$check" sh "$last" || exit
(umask 077 && mkdir -p "${log%/*}" && : >"$log") || exit
setsid -f env "$@" </dev/null >>"$log" 2>&1 && printf '\\n%s\\n' "$log"
"""
# A parent that keeps WORK_MARK, since `sudo`, `env -i` or a new process title hides the command's.
_MARKED_PARENT = (WORK_MARK, "sh", "-c", 'trap : INT QUIT; env "$@"; exit', "sh")
# Prefers bash, for builtins such as `source`. The login shell has read its start-up file already.
_LINE_SHELL = 'command -v bash >/dev/null && exec bash --norc "$@"; exec sh "$@"'
_IS_FOUND = (
    """command -v -- "$0" >/dev/null || { printf '%s is not found\\n' "$0" >&2; exit 127; }"""
)
_SIMPLE_COMMAND = re.compile(r"\s*([\w./+-]+)(?:[ \t][^;&|()\n]*)?")


class Outcome(Struct, frozen=True):
    """One node's result. `problem` is empty on success; `log` is a detached command's log there."""

    node: Node
    status: int
    problem: str = ""
    log: str = ""


def command_words(command: Sequence[str], *env_options: str) -> list[str]:
    """Return arguments for `env` that run the command, and count as use of the node."""
    return [*_MARKED_PARENT, *env_options, *program_words(command)]


def program_words(command: Sequence[str]) -> list[str]:
    """Return arguments for `env`. A lone argument runs as a shell line, several as they are."""
    is_line = len(command) == 1
    if not command or (is_line and not command[0].strip()) or "\0" in "".join(command):
        raise UsageError("There is no command to run.", "Give it after --, as in: -- nvidia-smi -L")
    return _line_shell("-c", "--", *command) if is_line else list(command)


def remote_command(command: Sequence[str]) -> str:
    """Return what ssh must send to run the user's command, with its input and its terminal."""
    # Without the mark, or a tmux that it starts would count as use for ever.
    return sh('exec env "$@"', *command_words(command, "-u", WORK_MARK.partition("=")[0]))


def _line_shell(*arguments: str) -> list[str]:
    return ["sh", "-c", _LINE_SHELL, "sh", *arguments]


def _start_check(command: Sequence[str]) -> str:
    """Return shell text that fails if the command plainly cannot start. `$1` is its last word."""
    if len(command) > 1:
        program = next((word for word in command if word[:5] == "PATH=" or "=" not in word), "=")
        return "" if "=" in program else shlex.join(["sh", "-c", _IS_FOUND, program])
    check = f'{shlex.join(_line_shell("-n", "-c", "--"))} "$1"'
    if simple := _SIMPLE_COMMAND.fullmatch(command[0]):
        check += f" && {shlex.join(_line_shell('-c', _IS_FOUND, simple[1]))}"
    return check


async def execute(
    ssh: Ssh, nodes: Iterable[Node], argv: Sequence[str], on_line: OnLine, *, detach: bool = False
) -> list[Outcome]:
    """Run a command on all nodes, and return their outcomes in rank order.

    Cancelling ends the command on the nodes, unless it is detached.
    """
    command = command_words(argv)
    ranked = require_nodes(nodes)
    command = [f"NNODES={len(ranked)}", f"MASTER_ADDR={ssh.peer_address(ranked[0])}", *command]
    log_name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.log"

    async def run_on(node: Node) -> Outcome:
        words = [f"NODE_RANK={ranked.index(node)}", *command]
        login = [*ssh.batch_command(node), checked_address(node)]
        private = node.private_address or ""
        if detach:
            start = sh(CHOOSE_INTERFACE + _DETACHED, private, log_name, _start_check(argv), *words)
            reply = await run_process([*login, start], timeout=_DETACH_TIMEOUT_S)
            if reply.status == 0:
                return Outcome(node, 0, log=last_line(reply.stdout))
            problem = f"The command did not start: {error_summary(reply.stderr)}."
            return await _failure(ssh, node, reply, problem)
        streams = {fd: _Lines(node, fd == STDERR, on_line) for fd in (STDOUT, STDERR)}
        reply = await run_process(
            [*login, sh(CHOOSE_INTERFACE + _ATTACHED, private, *words)],
            stdin=None,
            limit=_KEPT_BYTES,
            listener=lambda fd, data: streams[fd].feed(data),
        )
        for lines in streams.values():
            lines.feed(b"", final=True)
        if reply.status == 0:
            return Outcome(node, 0)
        return await _failure(ssh, node, reply, f"The command ended with status {reply.status}.")

    return await on_each(ranked, run_on)


async def on_each(
    nodes: Sequence[Node], job: Callable[[Node], Awaitable[Outcome]]
) -> list[Outcome]:
    """Run `job` for all nodes at once. A `GpuTuiError` fails one node; other errors stop all."""

    async def guarded(node: Node) -> Outcome:
        try:
            return await job(node)
        except GpuTuiError as error:
            return Outcome(node, NO_CONNECTION, error_text(error))

    return await all_of(map(guarded, nodes))


async def all_of(work: Iterable[Coroutine[Any, Any, Result]]) -> list[Result]:
    """Run a piece of work for each node at once. The first error ends the rest, and is raised."""
    tasks = list(map(asyncio.create_task, work))
    allow_open_files(256 + 12 * len(tasks))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _failure(ssh: Ssh, node: Node, reply: Reply, problem: str) -> Outcome:
    if reply.status == NO_CONNECTION:  # which may also be the command's own status
        if cause := await ssh.failure(node, reply.stderr):
            return Outcome(node, reply.status, error_text(connection_fault(node, cause)))
        problem = f"{problem} That status can also mean a failed connection."
    return Outcome(node, reply.status, problem)


class _Lines:
    """Cuts a stream into printable lines. A progress bar's carriage return ends one too."""

    def __init__(self, node: Node, is_stderr: bool, on_line: OnLine) -> None:
        self._node, self._is_stderr, self._on_line = node, is_stderr, on_line
        utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._rest = ""

    def feed(self, data: bytes, final: bool = False) -> None:
        *lines, self._rest = (self._rest + self._decoder.decode(data, final)).split("\n")
        if self._rest and (final or len(self._rest) >= MAX_LINE):
            lines.append(self._rest)
            self._rest = ""
        for line in lines:
            self._on_line(self._node, printable(line), self._is_stderr)
