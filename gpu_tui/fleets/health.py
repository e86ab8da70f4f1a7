"""How a fleet's inventory differs from what is wanted, in words."""

from collections import Counter

from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, format_time, pluralize
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.record import Record
from gpu_tui.model.inventory import RUN_IS_OVER, Inventory


def format_counts(ready: int | None, running: int | None, wanted: int | None) -> str:
    counts = {"wanted": wanted, "running": running, "ready": ready}
    return ", ".join(f"{'?' if n is None else n} {word}" for word, n in counts.items())


def with_original(text: str, original: str) -> str:
    """Return our reading of a cloud's error with the cloud's own words, since it may be wrong."""
    return text if original in text else f"{text} Original text: {' '.join(original.split())}"


def run_end(inventory: Inventory) -> float | None:
    """Return when the cloud will delete the first of the nodes, if it has set a time."""
    return min((node.ends for node in inventory.nodes if node.ends), default=None)


def describe_run_end(inventory: Inventory, now: float) -> str:
    if not (ends := run_end(inventory)):
        return ""
    when = f"{format_time(ends)}, in {format_duration(ends - now)}" if ends > now else "any moment"
    return f"The run ends at {when}: the cloud then deletes the nodes and their boot disks."


def run_is_over(record: Record) -> bool:
    """Return whether a flex-start fleet has had its nodes, and has none left. A pool gets more."""
    spec, inventory = record.live_spec, record.inventory
    if not (spec and spec.pricing == "flex-start" and spec.kind != "kubernetes"):
        return False
    is_empty = inventory.wanted and not (inventory.nodes or inventory.queue)
    has_no_other_cause = inventory.problem in ("", RUN_IS_OVER)
    return bool(record.state == "deployed" and is_empty and has_no_other_cause)


def cloud_problem(home: Home, record: Record) -> str:
    """Return why the cloud has other nodes than are wanted, or nothing if it has not."""
    spec, inventory = record.live_spec, record.inventory
    if not spec:
        return ""
    cloud = cloud_of(spec)
    if run_is_over(record):
        up, destroy = (home.command(f"{action} {record.name}") for action in ("up", "destroy"))
        return f"{RUN_IS_OVER} `{up}` asks for another run, and `{destroy}` removes what is left."
    if inventory.problem:
        explained = cloud.explain(inventory.problem)
        return with_original(explained.message, explained.detail)
    if awake := running_though_stopped(home, record):
        return awake
    if spec.is_rolling and record.state in ("deployed", "stopped"):
        roll = home.command(f"up --rolling {record.name}")
        return f"A rollout is unfinished, so the nodes differ or one is extra. Run `{roll}`."
    made = sum(cloud.resource_type(each.type).role == "node" for each in inventory.resources)
    expected = made if record.state == "stopped" else len(spec.slots)
    if record.state in ("deployed", "stopped") and len(inventory.nodes) < expected:
        actions = ["refresh", "up"] if made >= expected and not run_end(inventory) else ["up"]
        commands = ", then ".join(f"`{home.command(f'{each} {record.name}')}`" for each in actions)
        return f"A node is gone from the cloud. To bring it back, run {commands}."
    return ""


def degradation(home: Home, record: Record) -> str:
    """Return what was last seen to be wrong with a fleet whose last change succeeded."""
    problem = cloud_problem(home, record) if record.state in ("deployed", "stopped") else ""
    if record.state == "deployed" and record.spec and record.spec.kind == "group":
        problem = problem or record.inventory.queue
    if record.state == "deployed" and (faults := _faults(record.inventory, problem)):
        return f"{problem} {faults}. See `{home.command(f'status {record.name}')}`.".lstrip()
    return problem


def _faults(inventory: Inventory, why_missing: str) -> str:
    states = Counter(probe.state for probe in inventory.probes.values() if probe.is_fault)
    down = Counter(
        "preempted" if node.preempted else node.state
        for node in inventory.nodes
        if node.state in ("stopped", "failed")
    )
    absent = 0 if why_missing or inventory.queue else inventory.missing - down.total()
    counts = states + down + Counter({"missing": absent})
    return "; ".join(f"{pluralize(count, 'node')}: {state}" for state, count in counts.items())


def describe_outdated(record: Record) -> str:
    """Return a sentence for each machine that nodes have and new ones would not get."""
    if not (spec := record.live_spec):
        return ""
    sentences = []
    for machine, count in Counter(node.machine for node in record.nodes).items():
        if machine and spec.is_outdated(machine):
            is_unsure = record.state in ("busy", "interrupted")
            verb = "may be" if is_unsure else "is" if count == 1 else "are"
            has_other_disk = machine.disk_gb not in (None, spec.profile.node.boot_disk_gb)
            disk = f", with a boot disk of {machine.disk_gb} GB" if has_other_disk else ""
            sentences.append(f"{pluralize(count, 'outdated node')} {verb} {machine}{disk}.")
    return " ".join(sentences)


def running_though_stopped(home: Home, record: Record) -> str:
    """Return a warning if a machine of a stopped fleet was last seen running."""
    is_paused = record.state == "stopped" or (
        record.state == "failed" and record.clock and record.clock.paused
    )
    if not (is_paused and (awake := sum(not node.is_released for node in record.nodes))):
        return ""
    unless = ", unless a teammate has just started it" if record.backend else ""
    stop = home.command(f"stop {record.name}")
    return (
        f"{record.name} is stopped, but was last seen with {pluralize(awake, 'node')} running and "
        f"billing, and no limit applies{unless}. Run `{stop}`, or `start`."
    )
