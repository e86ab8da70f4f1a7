"""Why the engine failed, as a cause and a next step."""

import re

from gpu_tui.base.errors import Failed, Failure, GpuTuiError
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.failures import NETWORK
from gpu_tui.fleets.record import LOCKED, FleetFolder
from gpu_tui.operations.environment import passphrase_file

PASSPHRASE, STEPS_SKIPPED, NOT_FOUND = "passphrase", "steps skipped", "not found"
LOCK_LINE = re.compile(r"created by (.*)@(\S+) \(pid (\d+)\) at (\S+)")
TORN_LOCK = "unexpected end of JSON input"  # all that the engine says of a half-written lock
UNREADABLE_TAGS = "failed to load stack tags"
_GENERIC_FAILURE = re.compile(r"(update|preview|refresh|destroy) (failed|canceled)")
# Not a 404 inside a name or an address, nor a program that is missing.
_IS_GONE = re.compile(r"(?<![\w./-])404(?![\w/-]|\.\w)|(?<!command )(?<!file )[Nn]ot ?[Ff]ound")
_SKIPPED = "but none were seen"
# Go's words for a request that got no answer.
_NO_ANSWER = re.compile(r'"https?://[^"]*": (?:dial tcp|net/http: TLS handshake timeout)')


def unreadable(backend: str | None, output: str) -> GpuTuiError:
    reason = output.rpartition(" stderr: ")[2].strip().removeprefix("error: ")
    return GpuTuiError(
        f"The backend {backend} cannot be read: {reason}",
        "Check its URL and credentials.",
        kind="backend",
    )


def unreadable_tags(folder: FleetFolder, stderr: str) -> Failed:
    recover = folder.home.command(f"recover {folder.name}")
    message = f"{folder.name}.pulumi-tags, which holds its expiry in the backend, cannot be read."
    return Failed(
        Failure(
            message, f"Try again. If it is damaged, run `{recover}`.", stderr.strip(), "backend"
        )
    )


def lock_failure(folder: FleetFolder, message: str, detail: str = "") -> Failure:
    recover = folder.home.command(f"recover {folder.name}")
    return Failure(
        message, f"Wait for that to end. If it has died, run `{recover}`.", detail, LOCKED
    )


def diagnose(folder: FleetFolder, cloud: Cloud | None, errors: list[str], output: str) -> Failed:
    """Explain a failure from the engine's error events or, if it had none yet, its output."""
    stderr = output.rpartition(" stderr: ")[2].strip()
    if "unmarshal stack tags" in stderr:
        return unreadable_tags(folder, stderr)
    is_torn = TORN_LOCK in stderr and not errors
    if is_torn or re.search(r"currently locked by|Another update is currently in progress", stderr):
        holders = [f"{m[1]}@{m[2]} (pid {m[3]}) since {m[4]}" for m in LOCK_LINE.finditer(stderr)]
        message = f"{folder.name} is locked by {', '.join(holders) or 'another update'}."
        return Failed(lock_failure(folder, message, stderr))
    if "incorrect passphrase" in stderr:
        message = f"The passphrase does not open the state of {folder.name}. Nothing was changed."
        hint = (
            "Set PULUMI_CONFIG_PASSPHRASE to the one that it was deployed with, or unset it "
            f"to use {passphrase_file(folder.home)}."
        )
        return Failed(Failure(message, hint, kind=PASSPHRASE))
    texts = (text.strip().removeprefix("an unhandled error occurred: ") for text in errors)
    messages = [text for text in texts if not _GENERIC_FAILURE.fullmatch(text)]
    causes = list(dict.fromkeys(text for text in messages if _SKIPPED not in text))
    if messages and not causes:  # ordinary failures add this text too, for the steps that they skip
        return Failed(Failure("\n".join(messages), kind=STEPS_SKIPPED))
    text = "\n".join(causes) or stderr.removeprefix("error: ") or output.strip()
    if "violates plan" in text:
        message = f"{folder.name} changed after its review. Only reviewed steps were taken."
        return Failed(Failure(message, "Review it again.", text))
    failure = cloud.explain(text) if cloud else Failure(text)
    if not failure.kind and _IS_GONE.search(text):
        failure = Failure(text, kind=NOT_FOUND)
    elif not failure.kind and cloud and cloud.plugin and _NO_ANSWER.search(text):
        failure = Failure(text, kind=NETWORK)
    return Failed(failure)
