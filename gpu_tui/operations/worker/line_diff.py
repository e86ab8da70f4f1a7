"""The lines of a diff of two texts or lists, bounded in time and in size."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher

from gpu_tui.base.masking import masked
from gpu_tui.base.text import pluralize, printable
from gpu_tui.operations.messages import Diff

CONTEXT = 2
MOST_LINES = 200
MOST_COLUMNS = 240
MOST_ALIGNED = 2000  # lines from the first change to the last. Aligning takes quadratic time.
_BEFORE_CHANGE = 40  # the columns of a cut line that are kept before its first difference

Scrub = Callable[[str], str]
_Row = tuple[str, str, int]  # a sign, the masked text, and the first column that differs


def text_diff(title: str, old: str, new: str, scrub: Scrub, room: int = MOST_LINES) -> Diff:
    """Return a unified diff of at most `room` lines."""
    before, after = (text.split("\n") if text else [] for text in (old, new))
    if all(text.endswith("\n") for text in (old, new) if text):
        before, after = before[:-1], after[:-1]
    head = _common(before, after)
    tail = _common(before[head:][::-1], after[head:][::-1])
    start, cut = max(0, head - CONTEXT), max(0, tail - CONTEXT)
    a, b = (lines[start : len(lines) - cut] for lines in (before, after))
    # Masked whole, since a private key may begin above the part that is shown.
    shown_a, shown_b = (masked(lines, scrub)[start:] for lines in (before, after))
    if max(len(a), len(b)) > MOST_ALIGNED:
        note = "Too long to align, so the lines are not in place, and moved ones are left out."
        gone, come = list(_lacking(a, shown_a, b)), list(_lacking(b, shown_b, a))
        return _bounded(title, [*_changed("-", gone, come), *_changed("+", come, gone)], room, note)
    rows: list[_Row] = []
    for hunk in SequenceMatcher(None, a, b).get_grouped_opcodes(CONTEXT):
        rows.append(("@", f"@ line {start + hunk[0][3] + 1}", 0))
        for tag, i, i_end, j, j_end in hunk:
            gone, come = shown_a[i:i_end], shown_b[j:j_end]
            if tag == "equal":
                rows += [(" ", line, 0) for line in come]
            else:
                rows += [*_changed("-", gone, come), *_changed("+", come, gone)]
    return _bounded(title, rows, room)


def list_diff(
    title: str, old: Sequence[str], new: Sequence[str], scrub: Scrub, room: int = MOST_LINES
) -> Diff:
    """Return the entries that are removed, and those that are added."""
    gone = list(_lacking(old, masked(old, scrub), new))
    come = list(_lacking(new, masked(new, scrub), old))
    rows = [*_changed("-", gone, come), *_changed("+", come, gone)]
    return _bounded(title, rows, room, "" if rows else "Only the order differs.")


def _common(a: Sequence[str], b: Sequence[str]) -> int:
    """Return how many lines or characters are the same at the start."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((n for n, (ours, theirs) in pairs if ours != theirs), min(len(a), len(b)))


def _changed(sign: str, lines: list[str], others: list[str]) -> Iterator[_Row]:
    for n, line in enumerate(lines):
        yield sign, line, _common(line, others[n]) if n < len(others) else 0


def _lacking(lines: Sequence[str], shown: Sequence[str], others: Sequence[str]) -> Iterator[str]:
    """Yield the lines that the others lack, as they are shown."""
    left = Counter(others)
    for line, text in zip(lines, shown, strict=False):
        left[line] -= 1
        if left[line] < 0:
            yield text


def _bounded(title: str, rows: list[_Row], room: int, note: str = "") -> Diff:
    kept, rest = rows[:room], Counter(sign for sign, _, _ in rows[room:])
    if rest["-"] or rest["+"]:
        left_out = f"Left out: {pluralize(rest['-'], 'more line')} removed, {rest['+']} added."
        note = f"{note} {left_out}".strip()
    signs = Counter(sign for sign, _, _ in rows)
    lines = tuple(sign + printable(_cut(text, column)) for sign, text, column in kept)
    return Diff(title, lines, signs["+"], signs["-"], note)


def _cut(text: str, column: int) -> str:
    """Return the part of a long line that has the column, and say how much is left out."""
    if len(text) <= MOST_COLUMNS:
        return text
    start = column - _BEFORE_CHANGE if column > MOST_COLUMNS - _BEFORE_CHANGE else 0
    before, after = (
        f"[…{pluralize(count, 'character')}]" if count > 0 else ""
        for count in (start, len(text) - start - MOST_COLUMNS)
    )
    return before + text[start : start + MOST_COLUMNS] + after
