"""Between a key's TOML value and the text that a form shows for it."""

import re
from typing import Any

from gpu_tui.profiles.model import Port
from gpu_tui.profiles.schema import Key
from gpu_tui.profiles.values import BadValue

_SERVER = re.compile(
    r"(?:(?P<user>[^@]*)@)?(?:\[(?P<v6>.*)\]|(?P<host>.*?))(?::(?P<port>\d{1,9}))?"
)


def example(key: Key) -> str:
    """How to type a value, where that is not obvious."""
    if key.rows:
        return "8000 from 10.0.0.0/8 203.0.113.7, …" if key.rows is Port else "user@host:port, …"
    by_entry = {"list": "one, another", "pairs": "key=value, …", "flag": "true or false"}
    return by_entry.get(key.entry, "")


def value_at(table: dict[str, Any], path: str) -> Any:
    value: Any = table
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def as_text(value: Any, key: Key) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        return ", ".join(as_text(item, key) for item in value)
    if isinstance(value, dict) and key.rows:
        return _port_text(value) if key.rows is Port else _server_text(value)
    if isinstance(value, dict):
        return ", ".join(f"{name}={item}" for name, item in value.items())
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_value(text: str, key: Key) -> Any:
    """None for an empty field. What it means is for the key's own reader to judge."""
    if not text.strip():
        return None
    if key.entry == "lines":
        return text
    text = text.strip()
    items = [item.strip() for item in text.split(",") if item.strip()]
    if key.rows:
        return [_port(item) if key.rows is Port else _server(item) for item in items]
    if key.entry == "pairs":
        if any("=" not in item for item in items):
            raise BadValue("needs key=value pairs, with commas between them.")
        return {name.strip(): value.strip() for name, _, value in (i.partition("=") for i in items)}
    if key.entry == "flag":
        return {"true": True, "false": False}.get(text.lower(), text)
    return _number(text) if key.entry == "number" else items if key.entry == "list" else text


def _number(text: str) -> int | float | str:
    if re.fullmatch(r"[0-9]{1,15}", text):
        return int(text)
    return float(text) if re.fullmatch(r"[0-9]{0,15}\.[0-9]+", text) else text


def _port_text(port: dict[str, Any]) -> str:
    sources = port.get("from", [])
    listed = " ".join(map(str, sources)) if isinstance(sources, list) else sources
    return f"{port.get('port', '')} from {listed}"


def _port(text: str) -> dict[str, Any]:
    port, *sources = text.split()
    return {"port": _number(port), "from": [source for source in sources if source != "from"]}


def _server_text(server: dict[str, Any]) -> str:
    host = str(server.get("host", ""))
    user = f"{server['user']}@" if "user" in server else ""
    port = f":{server['port']}" if "port" in server else ""
    return f"{user}[{host}]{port}" if ":" in host else f"{user}{host}{port}"


def _server(text: str) -> dict[str, Any]:
    found = _SERVER.fullmatch(text)
    if not found or (text.count(":") > 1 and not found["v6"]):
        raise BadValue("needs an IPv6 address in brackets, as in root@[2001:db8::1]:22.")
    port = int(found["port"]) if found["port"] else None
    server = {"host": found["v6"] or found["host"], "user": found["user"], "port": port}
    return {name: value for name, value in server.items() if value is not None}
