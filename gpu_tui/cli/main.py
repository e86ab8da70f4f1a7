"""The entry point: the app or a command, and the exit status for each error."""

import gc
import os
import sys
from typing import NoReturn

from gpu_tui.base.errors import GpuTuiError, explained
from gpu_tui.base.paths import Home
from gpu_tui.cli.streams import abandon, has_terminal, prepare_streams

_APP_FLAGS = {"--sandbox", "--read-only"}


def _dispatch(words: list[str]) -> object:
    """Open the app or run a command. The app's first frame does not wait for Click to load."""
    is_bare = _APP_FLAGS.issuperset(words) and "_GPU_TUI_COMPLETE" not in os.environ
    if is_bare and has_terminal() and sys.stdout.isatty():
        from gpu_tui.ui.app import run_app

        return run_app(Home.locate("--sandbox" in words), "--read-only" in words)
    from gpu_tui.cli.commands import run_command

    return run_command()


def _flushed() -> bool:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:  # a repeat of the failed write, which has been reported
        abandon(sys.stdout)
        return False
    return True


def run() -> NoReturn:
    gc.disable()  # start-up makes no garbage worth looking for
    try:
        prepare_streams()
        status = _dispatch(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # its reader has seen enough, as `head` does
        status = 1
    except (GpuTuiError, OSError) as error:
        from gpu_tui.cli.output import print_failure

        print_failure(known := explained(error))
        status = known.exit_status
    status = status if _flushed() else status or 1
    gc.freeze()  # spares the interpreter a last walk over everything
    sys.exit(status if isinstance(status, int) else 0)
