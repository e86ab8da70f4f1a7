"""What a review says about things that will happen later, without asking again."""

from collections.abc import Iterator

from gpu_tui.base.text import format_duration, format_time, pluralize
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.model.spec import Spec

_IF_ON = "and only while this computer is on."


def limit_notes(spec: Spec, deadline: float | None, now: float) -> Iterator[str]:
    """Yield what the limits will do. `deadline` is None if they start with this operation."""
    limits = spec.profile.limits
    fate = "is stopped, keeping its disks"
    if limits.ending == "park":
        fate = "is parked: all but its data disks is deleted"
    if limits.ending == "destroy":
        fate = "is destroyed, with its boot disks"
        if spec.profile.node.data_disk_gb:
            fate += f" and {pluralize(len(spec.slots), 'data disk')}"
    if limits.expires_after and not spec.stopped:
        when = f"{format_duration(limits.expires_after)} after it is up,"
        if deadline and deadline > now:
            when = f"At {format_time(deadline)}, in {format_duration(deadline - now)},"
        elif deadline:
            when = "AT ONCE, as it is overdue,"
        yield f"{when} the fleet {fate}."
    if limits.idle_after:
        yield f"After {format_duration(limits.idle_after)} with all GPUs idle, the fleet {fate}."
    if spec.watcher_scales:
        yield (
            f"The background watcher removes idle nodes above the minimum, "
            f"with their disks, {_IF_ON}"
        )
    if spec.profile.node.auto_repair and not spec.stopped:
        yield (
            "The background watcher reboots or replaces unhealthy nodes without asking, "
            f"{_IF_ON} A replacement wipes the boot disk."
        )
    if limits.idle_after or spec.watcher_scales:
        yield _use_note(spec)
    if not (limits.expires_after or limits.idle_after or spec.stopped or spec.kind == "servers"):
        runs_once = spec.pricing == "flex-start" and spec.kind != "kubernetes"
        until = "its run ends or you destroy it" if runs_once else "you destroy it"
        yield f"It has no expiry: it bills until {until}."


def _use_note(spec: Spec) -> str:
    counted_as_use = "GPU work, an SSH terminal, and a running `exec` or `cp` count as use."
    if not spec.profile.limits.idle_after:
        return f"{counted_as_use} So does CPU work. Editor connections and a detached tmux do not."
    return f"{counted_as_use} Editor connections, a detached tmux and other CPU work do not."


def removal_notes(spec: Spec) -> Iterator[str]:
    if spec.kind == "kubernetes":
        yield (
            "Disks and load balancers that the cluster made for its own volumes and services "
            "are not part of the fleet, and go on billing. Look for them in the cloud's console."
        )
    if spec.kind == "servers":
        yield f"The servers are untouched, and {cloud_of(spec).title} goes on billing for them."
