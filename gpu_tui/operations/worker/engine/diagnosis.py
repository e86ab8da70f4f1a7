"""Why the engine failed, as a cause and a next step."""

import re

from gpu_tui.base.errors import Failed, Failure, GpuTuiError
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.fleets.record import LOCKED, FleetFolder
from gpu_tui.operations.environment import passphrase_file

PASSPHRASE, STEPS_SKIPPED, NOT_FOUND = "passphrase", "steps skipped", "not found"
LOCK_LINE = re.compile(r"created by (.*)@(\S+) \(pid (\d+)\) at (\S+)")
TORN_LOCK = "unexpected end of JSON input"  # all that the engine says of a half-written lock
UNREADABLE_TAGS = "failed to load stack tags"
_SAYS_NOTHING = re.compile(r"(update|preview|refresh|destroy) (failed|canceled)")
# Not a 404 inside a name or an address, nor a program that is missing.
_IS_GONE = re.compile(r"(?<![\w./-])404(?![\w/-]|\.\w)|(?<!command )(?<!file )[Nn]ot ?[Ff]ound")
_SKIPPED = "but none were seen"


def unreadable(backend: str | None, output: str) -> GpuTuiError:
    reason = output.rpartition(" stderr: ")[2].strip().removeprefix("error: ")
    return GpuTuiError(
        f"The backend {backend} cannot be read: {reason}", "Check its URL and credentials."
    )


def unreadable_tags(folder: FleetFolder, stderr: str) -> Failed:
    recover = folder.home.command(f"recover {folder.name}")
    message = f"{folder.name}.pulumi-tags, which holds its expiry in the backend, cannot be read."
    return Failed(
        Failure(message, f"Try again. If it is damaged, run `{recover}`.", stderr.strip())
    )


def diagnose(folder: FleetFolder, cloud: Cloud | None, errors: list[str], output: str) -> Failed:
    """`errors` are the engine's error events. Early failures have none, only the CLI's output."""
    stderr = output.rpartition(" stderr: ")[2].strip()
    if "unmarshal stack tags" in stderr:
        return unreadable_tags(folder, stderr)
    is_torn = TORN_LOCK in stderr and not errors
    if is_torn or re.search(r"currently locked by|Another update is currently in progress", stderr):
        holders = [f"{m[1]}@{m[2]} (pid {m[3]}) since {m[4]}" for m in LOCK_LINE.finditer(stderr)]
        return Failed(
            Failure(
                f"{folder.name} is locked by {', '.join(holders) or 'another update'}.",
                "Wait for that to end. If it has died, run "
                f"`{folder.home.command(f'recover {folder.name}')}`.",
                stderr,
                LOCKED,
            )
        )
    if "incorrect passphrase" in stderr:
        return Failed(
            Failure(
                f"The passphrase does not open the state of {folder.name}. Nothing was changed.",
                "Set PULUMI_CONFIG_PASSPHRASE to the one that it was deployed with, or unset it "
                f"to use {passphrase_file(folder.home)}.",
                kind=PASSPHRASE,
            )
        )
    texts = (text.strip().removeprefix("an unhandled error occurred: ") for text in errors)
    said = [text for text in texts if not _SAYS_NOTHING.fullmatch(text)]
    causes = list(dict.fromkeys(text for text in said if _SKIPPED not in text))
    if said and not causes:  # ordinary failures add this text too, for the steps that they skip
        return Failed(Failure("\n".join(said), kind=STEPS_SKIPPED))
    text = "\n".join(causes) or stderr.removeprefix("error: ") or output.strip()
    if "violates plan" in text:
        message = f"{folder.name} changed after its review. Only reviewed steps were taken."
        return Failed(Failure(message, "Review it again.", text))
    failure = cloud.explain(text) if cloud else Failure(text)
    if not failure.kind and _IS_GONE.search(text):
        failure = Failure(text, kind=NOT_FOUND)
    return Failed(failure)
