"""GPU names as people, clouds and nvidia-smi spell them."""

import re
from collections.abc import Iterable

from msgspec import Struct

from gpu_tui.base.errors import nearest
from gpu_tui.profiles.values import folded

_LONGEST = 200
# 80GB, 80 GiB, the end of A10080GB, or 80G as a word of its own: an A10G is a model.
_MEMORY = re.compile(
    r"(?:(?<![0-9])|(?<=00))([1-9][0-9]{0,2}) ?gi?b(?![0-9])|\b([1-9][0-9]{0,2})g\b"
)
_FORM = re.compile(r"(sxm)(?: ?[2-9]\b)?|(pci) ?e(?:xpress)?|(nvl)(?!ink)")
_FILLER = re.compile(
    r"nvidia|tesla|quadro|geforce|nvlink|hbm(?:[23]e?)?|gddr[5-7]x?|max ?q|tensor core"
    r"|\b(?:hgx|mega|sff|gpu|generation|server|workstation|edition|hopper|lovelace|blackwell)\b"
)


class GpuName(Struct, frozen=True):
    """A name taken apart. `words` spell the model, without brand, memory or form factor."""

    words: tuple[str, ...]
    memory_gb: int | None
    form: str

    @classmethod
    def parse(cls, name: str) -> "GpuName":
        text = re.sub(r"[^a-z0-9]+", " ", folded(name[:_LONGEST]))
        # Without this, an "RTX 6000 Blackwell" would be taken for the far older RTX 6000.
        text = re.sub(r"rtx ?([0-9]{2}00) ?(?:pro|blackwell)", r"rtx pro \1", text)
        memory = _MEMORY.search(text)
        text = _MEMORY.sub(" ", text)
        form = _FORM.search(text)
        return cls(
            tuple(_FILLER.sub(" ", _FORM.sub(" ", text)).split()),
            int(memory[1] or memory[2]) if memory else None,
            (form[1] or form[2] or form[3]) if form else "",
        )

    @property
    def model(self) -> str:
        return "".join(self.words)

    def describes(self, card: "GpuName") -> bool:
        """Return whether `card` is what this name asks for.

        Models match by whole words, so an L40S is no L40. Memory and form factor count only
        where both names state them.
        """
        for wanted, found in ((self.memory_gb, card.memory_gb), (self.form, card.form)):
            if wanted and found and wanted != found:
                return False
        count = len(card.words)
        runs = {"".join(card.words[i : j + 1]) for i in range(count) for j in range(i, count)}
        return self.model in runs or runs.issuperset(self.words)


def gpu_choices(written: str, sold: Iterable[str]) -> str:
    """Return which GPU is nearest to `written`, by model alone, and which are allowed."""
    wanted, names = GpuName.parse(written), {gpu: GpuName.parse(gpu) for gpu in sorted(sold)}
    model = nearest(wanted.model, (name.model for name in names.values()))
    closest = min(
        (gpu for gpu, name in names.items() if name.model == model),
        key=lambda gpu: abs((names[gpu].memory_gb or 0) - (wanted.memory_gb or 0)),
        default=None,
    )
    return f"Nearest: {closest}. Allowed: {', '.join(names)}."
