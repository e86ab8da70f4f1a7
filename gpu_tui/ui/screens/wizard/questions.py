"""Which questions a draft leads to, and the last ones, which every draft shares."""

from collections.abc import Iterator
from pathlib import Path

from gpu_tui.clouds.registry import clouds
from gpu_tui.profiles.ssh_keys import default_key_files, public_keys
from gpu_tui.profiles.values import BadValue
from gpu_tui.ui.screens.wizard import hand_questions, need_questions
from gpu_tui.ui.screens.wizard.draft import DEFAULT_KEYS, MAKE_KEY, TYPED, Draft
from gpu_tui.ui.screens.wizard.hand_draft import HandDraft
from gpu_tui.ui.screens.wizard.need_draft import NeedDraft
from gpu_tui.ui.screens.wizard.question import Question, plain
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.ui.widgets.table import Column, Row

_PROJECT = ".project"


def names(draft: Draft) -> Iterator[str]:
    if isinstance(draft, HandDraft):
        yield from hand_questions.names(draft)
    else:
        yield from need_questions.QUESTIONS
    if draft.kind != "servers":
        yield from (cloud.name + _PROJECT for cloud in draft.clouds_without_project)
        if draft.asks_all:
            yield from ("wait", "allow_from")
        if draft.answers.get("allow_from") == TYPED:
            yield "ranges"
        if draft.kind != "kubernetes":
            if draft.asks_all or "key" in draft.answers or _lacks_key(draft):
                yield "key"
            if draft.answers.get("key") == TYPED:
                yield "key file"
        yield "expiry"
    yield "name"


def question(draft: Draft, name: str) -> Question:
    if name.endswith(_PROJECT):
        return _project(draft, name)
    if name in _QUESTIONS:
        return _QUESTIONS[name](draft)
    if isinstance(draft, HandDraft):
        return hand_questions.QUESTIONS[name](draft)
    assert isinstance(draft, NeedDraft)
    return need_questions.QUESTIONS[name](draft)


def notes(draft: Draft, name: str) -> list[Line]:
    """Return the lines under a question's fields. The draft's typed answers must be readable."""
    if name not in ("ranges", "name") or draft.kind == "servers":
        return []
    warning = draft.lockout_warning
    warnings: list[Line] = [[(f"! {warning}", "warning")]] if warning else []
    if name == "ranges":
        return warnings
    facts = {
        "Keep trying": f"for {wait}" if (wait := draft.answer("wait")) else "no: try once",
        "SSH key": "" if draft.kind == "kubernetes" else draft.ssh_key or "your default keys",
        "Who may connect": ", ".join(draft.allow_from) or "anyone on the internet",
    }
    lines: list[Line] = [[(f"{k:26}", "muted"), (v, "")] for k, v in facts.items() if v]
    return [*lines, *warnings, [], [("Tab changes these.", "muted")]]


def _lacks_key(draft: Draft) -> bool:
    return not (draft.fleets.home.sandbox or default_key_files())


def _project(draft: Draft, key: str) -> Question:
    """Ask for a project. It may be left out as long as another cloud is, or can be, usable."""
    cloud, asked = clouds()[key.removesuffix(_PROJECT)], draft.clouds_without_project
    skipped = [c for c in asked[: asked.index(cloud)] if not draft.typed(c.name + _PROJECT).strip()]
    optional = len(draft.clouds) - len(skipped) > 1
    text = f"Which {cloud.title} project?"
    if optional:
        text += " Leave it empty to skip that cloud."
    return Question(key, text, fields=[(key, "The project's id", key)], optional=optional)


def _wait(draft: Draft) -> Question:
    options = {"": "Try once, and give up if all is sold out"}
    options |= {time: f"Keep trying for {time}" for time in ("15m", "1h", "2h", "8h", "24h")}
    text = "If it is sold out, how long should gpu-tui keep trying?"
    return plain("wait", text, options, draft.answer("wait"))


def _allow_from(draft: Draft) -> Question:
    own, client = draft.addresses.own, draft.addresses.client
    rows = [Row((), ("Anywhere", "The whole internet"))]
    if own:
        rows.append(Row(own, ("This computer", ", ".join(own))))
    if own and client:
        rows.append(Row(own + client, ("It and your SSH client", ", ".join(own + client))))
    elif client:
        risk = f"{client[0]}; may lock this computer out"
        rows.append(Row(client, ("Your SSH client only", risk), tone="warning"))
    rows.append(Row(TYPED, ("Other addresses…", "Such as 203.0.113.0/24")))
    door = "the cluster's API" if draft.kind == "kubernetes" else "SSH"
    text = f"Who may connect to {door}? This computer must be among them"
    text += "." if own else ", but its public address is unknown."
    columns = [Column("From", least=22), Column("")]
    return Question("allow_from", text, columns, rows, draft.answer("allow_from", default=()))


def _ranges(draft: Draft) -> Question:
    text = "Which addresses or ranges may connect? Put commas between several."
    return Question("ranges", text, fields=[("ranges", "Addresses", "access.allow_from")])


def _key(draft: Draft) -> Question:
    text, defaults = (
        "Which SSH key should the nodes accept?",
        ", ".join(path.name for path in default_key_files()),
    )
    rows = [Row(DEFAULT_KEYS, ("My default keys", defaults or "The sandbox needs none"))]
    if _lacks_key(draft):
        text = "You have no SSH key of a default name to log in with. Make one?"
        make = Row(MAKE_KEY, ("Make ~/.ssh/id_ed25519 now", "Without a passphrase"))
        rows = [make, Row(DEFAULT_KEYS, ("No: I will add one", ""))]
    for path in sorted((Path.home() / ".ssh").glob("*.pub")):
        written = f"~/.ssh/{path.name}"
        try:
            key_type = public_keys(written)[0].split()[0]
        except BadValue:
            continue  # a certificate, or no key at all: typing its path tells why
        rows.append(Row(written, (written, key_type)))
    rows.append(Row(TYPED, ("Another key file…", "")))
    chosen = draft.answer("key", [row.key for row in rows])
    return Question("key", text, [Column("Key", least=26), Column("")], rows, chosen)


def _key_file(draft: Draft) -> Question:
    fields = [("key file", "Its .pub file", "access.")]
    return Question("key file", "Where is the public key?", fields=fields)


def _expiry(draft: Draft) -> Question:
    ending = {"stop": "Stop it", "destroy": "Destroy it, with its disks,"}[draft.ending]
    options = {time: f"{ending} after {time}" for time in ("1h", "4h", "8h", "24h", "3d", "7d")}
    options["never"] = "Never: it bills until I destroy it"
    text = "When should it end by itself? You can extend that later."
    return plain("expiry", text, options, draft.answer("expiry", default="8h"))


def _name(draft: Draft) -> Question:
    text = "What is the fleet called? Enter saves it and opens the review."
    return Question("name", text, fields=[("name", "Name", "name")])


_QUESTIONS = {
    "wait": _wait, "allow_from": _allow_from, "ranges": _ranges, "key": _key,
    "key file": _key_file, "expiry": _expiry, "name": _name,
}  # fmt: skip
