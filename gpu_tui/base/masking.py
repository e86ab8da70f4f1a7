"""Finding the secrets that people write into scripts. Reviews and exports end up in CI and git."""

import re
from collections.abc import Callable, Iterable

HIDDEN = "[secret]"
_NAME = (
    r"(?:token|secrets?|passw(?:or)?d|passphrase|credentials?|(?<![a-z])(?:pass|pwd|keys?)"
    r"|(?:api|auth|access)key)(?![a-z])"
)
_FLAG = rf"--[\w-]{{0,40}}{_NAME}"
# One shell word and no more, so that a reviewer still sees the command that follows it.
_WORD = r"""(?:"(?:[^"\\]|\\.?)*+"?|'[^']*+'?|\\.|[^\s"';&|\\])++"""
_PHRASE = rf"""{_WORD}(?: ++{_WORD})*+"""
# Each pattern's first group stays, and its second is hidden. All repeats that can fail are bounded,
# so that the time is linear in a line's length.
_SECRETS = (
    re.compile(rf"""(?i)({_NAME}[\w-]{{0,40}}["']? {{0,8}}= {{0,8}})({_WORD})"""),
    re.compile(rf"""(?i)({_NAME}[\w-]{{0,40}}["']? {{0,8}}: {{0,8}})({_PHRASE})"""),
    re.compile(rf"(?i)({_FLAG} +|\bconfig(?:ure)? set [\w.]{{0,40}}{_NAME} +)({_WORD})"),
    re.compile(r"""(?i)(\bAuthorization: +|\bBearer +)([^"';&|]++)"""),
    re.compile(rf"((?:\blogin\b.{{0,200}}?|\bsshpass) -p ?|\bwandb login +)({_WORD})"),
    re.compile(r"(://)([^/\s@]{1,500})(?=@)"),
    re.compile(r"""((?: -u| --user) [^\s:]{1,100}:)(\S+)"""),
    re.compile(r"""(\becho ["']?\w{1,32}:)([^|]{1,500}?)(?=["']? {0,8}\|.{0,20}chpasswd)"""),
    re.compile(r"""(\bchpasswd {0,8}<<< {0,8})(\S+)"""),
    re.compile(r"""(?i)([?&][\w-]{0,20}sig(?:nature)?=|hooks\.slack\.com/)([^\s&"']+)"""),
    re.compile(
        r"()\b((?:hf_|gh[opsu]_|github_pat_|glpat-|sk-|xox.-|tskey-|nvapi-|A[KS]IA|AIza)[\w-]{16,})"
    ),
)
# A variable, a file's content or path, a small number, or the next flag.
_NO_SECRET = re.compile(
    r"""["']?(?:\$\{?\w+\}?|\$\(cat [\w./~-]+\)|[~.]?/[a-z0-9_./-]*|[0-9]{1,5}|--[a-z-]+)["']?"""
)
_VALUE_ON_NEXT_LINE = re.compile(rf"(?i){_FLAG} {{1,8}}\\$")
_FIRST_WORD = re.compile(rf"^(\s*)({_WORD})")
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z ]{0,30}PRIVATE KEY")


def masked(lines: Iterable[str], scrub: Callable[[str], str] = str) -> list[str]:
    """Return as many lines, without what `scrub` knows and what is written like a secret."""
    shown, is_in_key, awaits_value = [], False, False
    for line in lines:
        edges, text = _KEY_EDGE.findall(line), scrub(line)
        for pattern in (_FIRST_WORD, *_SECRETS) if awaits_value else _SECRETS:
            text = pattern.sub(_hide, text)
        shown.append(HIDDEN if edges or is_in_key else text)
        is_in_key = edges[-1] == "BEGIN" if edges else is_in_key
        awaits_value = bool(_VALUE_ON_NEXT_LINE.search(line))
    return shown


def lines_with_secrets(script: str, scrub: Callable[[str], str] = str) -> list[str]:
    lines = script.split("\n")
    return [line for line, shown in zip(lines, masked(lines, scrub), strict=True) if shown != line]


def _hide(found: re.Match[str]) -> str:
    return found[0] if _NO_SECRET.fullmatch(found[2]) else f"{found[1]}{HIDDEN}"
