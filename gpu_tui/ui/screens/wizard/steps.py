"""The list of a wizard's questions, with the answers so far."""

from collections.abc import Iterator, Mapping, Sequence

from gpu_tui.ui.widgets.lines import Line

_TITLES = {
    "need": "GPU", "gpu": "GPU", "gpus": "GPUs in all", "count": "Nodes", "scaling": "Autoscaling",
    "bounds": "Size range", "rented": "Server type", "wait": "If sold out",
    "allow_from": "Who connects", "ranges": "Addresses", "key": "SSH key",
}  # fmt: skip


def step_lines(names: Sequence[str], step: int, answers: Mapping[str, str]) -> Iterator[Line]:
    for index, name in enumerate(names):
        title = _TITLES.get(name) or name.replace(".", " ").capitalize()
        if index < step:
            yield [("✓ ", "success"), (f"{title:14}", ""), (answers.get(name, ""), "bold")]
        else:
            yield [(f"› {title}", "primary")] if index == step else [(f"  {title}", "muted")]
