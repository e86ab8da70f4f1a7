"""Hiding the secrets that people write into scripts. A review ends up in CI logs and comments."""

import re
from collections.abc import Callable, Iterable

HIDDEN = "[secret]"
_NAME = (
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?<![a-z])(?:pass|pwd|key)"
    r"|(?:api|auth|access)key)(?![a-z])"
)
# Each pattern's first group stays, and the rest is hidden. All repeats that can fail are bounded,
# so that the time is linear in a line's length.
_SECRETS = (
    # To the end of the line, since only a shell knows where a value ends.
    re.compile(rf"""(?i)({_NAME}[\w-]{{0,40}}["']? {{0,8}}[=:] {{0,8}})\S.*"""),
    re.compile(rf"(?i)(--[\w-]{{0,40}}{_NAME} +|\b(?:Bearer|Authorization:) +)\S.*"),
    re.compile(r"((?:\blogin\b.{0,200}?|\bsshpass) -p ?|\bwandb login +)\S.*"),
    re.compile(r"(://)[^/\s@]{1,500}(?=@)"),
    re.compile(r"((?: -u| --user) [^\s:]{1,100}:)\S+"),
    re.compile(r"(?i)([?&][\w-]{0,20}sig(?:nature)?=)[^\s&\"']+"),
    re.compile(r"()\b(?:hf_|gh[opsu]_|github_pat_|glpat-|sk-|xox.-|tskey-|AKIA|AIza)[\w-]{16,}"),
)
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z ]{0,30}PRIVATE KEY")


def masked(lines: Iterable[str], scrub: Callable[[str], str]) -> list[str]:
    """Return as many lines, without what `scrub` knows and what is written like a secret."""
    shown, is_in_key = [], False
    for line in lines:
        edges = _KEY_EDGE.findall(line)
        shown.append(HIDDEN if edges or is_in_key else _masked(scrub(line)))
        is_in_key = edges[-1] == "BEGIN" if edges else is_in_key
    return shown


def _masked(line: str) -> str:
    for pattern in _SECRETS:
        line = pattern.sub(rf"\1{HIDDEN}", line)
    return line
