"""A node in full: a line for its CPU, RAM and disks, and one for each GPU."""

from collections.abc import Iterator

from gpu_tui.nodes.probe import Reading
from gpu_tui.nodes.usage import GpuProcess, Space
from gpu_tui.ui.live.gauges import bar, percent_text, share, whole
from gpu_tui.ui.live.node_view import STRAGGLER, GpuView, NodeView
from gpu_tui.ui.widgets.lines import Line, Span, Tone, fitted, length

_ROOMY = 92  # columns, from which figures get longer bars and their totals
_FULL = 90  # percent of RAM or a disk


def card_height(view: NodeView) -> int:
    return 1 + len(view.gpus) if view.has_figures else 1


def card(
    view: NodeView, width: int, height: int, *, has_cursor: bool, is_selected: bool
) -> list[Line]:
    """Return at most `height` lines. Where the GPUs do not fit, those that need a look stay."""
    shown = view.gpus if view.has_figures else ()
    if len(shown) >= height:
        ranked = sorted(shown, key=lambda g: (not g.is_faulty, not g.mark, g.gpu.utilization or 0))
        shown = tuple(sorted(ranked[: height - 1], key=lambda each: each.gpu.index))
    lines = [_heading(view, width, has_cursor, is_selected)]
    lines += (_gpu_line(view, gpu, width) for gpu in shown)
    if view.is_late:
        lines[1:] = ([(text, "muted") for text, _ in line] for line in lines[1:])
    return [fitted(line, width) for line in lines]


def _heading(view: NodeView, width: int, has_cursor: bool, is_selected: bool) -> Line:
    mark = "✓" if is_selected else "›" if has_cursor else " "
    tone: Tone = "cursor" if has_cursor else "primary" if is_selected else "bold"
    left: list[Span] = [(f"{mark}{view.node.name} ", tone), (f" {view.state}  ", view.tone)]
    right = _host(view.reading, with_totals=width >= _ROOMY)
    address: Span = (f"{view.node.address or ''}  ", "muted")
    if length([*left, address, *right]) <= width:
        left.append(address)
    return [*fitted(left, max(length(left), width - length(right))), *right]


def _host(reading: Reading | None, with_totals: bool) -> Line:
    if not reading or (reading.cpu is None and not reading.ram and not reading.disks):
        return ()
    spaces = [("RAM", reading.ram), *zip(("disk", "data"), reading.disks or [None], strict=False)]
    spans: list[Span] = [("CPU ", "muted"), (percent_text(reading.cpu), "")]
    for label, space in spaces:
        spans += ((f"  {label} ", "muted"), _space(space, with_totals))
    return spans


def _space(space: Space | None, with_total: bool) -> Span:
    if not space:
        return "?", ""
    sizes = f"{whole(space.used, 1024)}/{whole(space.total, 1024)} GiB"
    text = sizes if with_total else f"{space.percent:.0f}%"
    return text, "warning" if space.percent >= _FULL else ""


def _gpu_line(node: NodeView, view: GpuView, width: int) -> Line:
    gpu, is_roomy = view.gpu, width >= _ROOMY
    label: Span = (f"   GPU {gpu.index:<{2 if node.gpus[10:] else 1}} ", "muted")
    word = "▼" if view.mark == STRAGGLER else view.mark  # the node's own line has the word
    mark: Span = (f"{word} ", "error" if view.is_faulty else "warning")
    if not gpu.name:
        return [label, mark]
    length_of_bar = max(6, min(30, (width - 62) // 2 if width < _ROOMY else (width - 70) // 3 + 2))
    total = whole(gpu.memory_total, 1024)
    memory = f"{whole(gpu.memory_used, 1024):>{len(total)}}/{total} GiB"
    limit = f"/{whole(gpu.power_limit)}" if is_roomy and gpu.power_limit else ""
    return [
        label,
        *bar(gpu.utilization, length_of_bar, "warning" if view.mark else "success"),
        (f" {percent_text(gpu.utilization)}  ", ""),
        *bar(share(gpu.memory_used, gpu.memory_total), length_of_bar),
        (f" {memory} {whole(gpu.temperature):>3}°C {whole(gpu.power):>4}{limit} W  ", ""),
        *([mark] if view.mark else []),
        *_processes(node.reading, gpu.index, is_roomy),
    ]


def _processes(reading: Reading | None, index: int, is_roomy: bool) -> Iterator[Span]:
    if not reading or reading.processes is None:
        yield "processes unknown", "muted"
        return
    own = (each for each in reading.processes if each.gpu == index)
    for number, each in enumerate(sorted(own, key=lambda each: -(each.memory or 0))):
        yield f"{', ' if number else ''}{each.name.rpartition('/')[2] or '?'}", ""
        yield f" {_process_facts(each) if is_roomy else each.pid}", "muted"


def _process_facts(process: GpuProcess) -> str:
    memory = "" if process.memory is None else f"{process.memory / 1024:.1f} GiB"
    return " ".join(filter(None, (str(process.pid), process.user, memory)))
