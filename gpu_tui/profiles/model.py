"""The profile. Each key's validation, form field, help and reference entry come from here.

A value of None means that the key was left out. A cloud's own table is declared in its folder.
A `written_` field holds one value or several, and the property of its key's name gives the one.
"""

import re
from typing import Annotated, Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from gpu_tui.profiles import values as v
from gpu_tui.profiles.access import Access, Server
from gpu_tui.profiles.scale import Scale
from gpu_tui.profiles.schema import Key

Pricing = Literal["on-demand", "spot", "flex-start"]
PRICINGS: tuple[Pricing, ...] = ("on-demand", "spot", "flex-start")
PRICING_WORDS = {"on-demand": "on demand", "spot": "Spot", "flex-start": "flex-start"}
ANY = "any"
VERSION = 1
KINDS = ("instances", "group", "kubernetes", "servers")
MAX_FALLBACKS = 20
MAX_CHOICES = 50
MAX_LABELS = 32
MAX_LABEL_PAIR = 49  # a Linode tag, `key:value`, holds 50 characters


def _suggest_name(written: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", written.removesuffix(".toml")).strip("-._")[:63]


def _suggest_label(written: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", written.lower()).strip("-")


fleet_name = v.matching(
    r"(?!.*\.toml$)[A-Za-z0-9][A-Za-z0-9._-]{0,62}",
    "up to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit",
    _suggest_name,
)
_label_key = v.matching(
    r"(?!gpu-tui)[a-z][a-z0-9_-]*",
    "a-z, 0-9, - and _, starting with a letter and not with gpu-tui",
    _suggest_label,
)
_label_text = v.matching(r"[a-z0-9_-]+", "a-z, 0-9, - and _", _suggest_label)
_choices = v.one_or_more(v.text, MAX_CHOICES)
read_pricing = v.one_of(
    *PRICINGS,
    aliases={
        **dict.fromkeys(("on demand", "on_demand", "ondemand"), "on-demand"),
        **dict.fromkeys(("flex start", "flex_start", "flex"), "flex-start"),
    },
)


def _label_value(value: object) -> Any:
    return _label_text(str(value).lower() if isinstance(value, int) else value)


def _labels(value: object) -> dict[str, str]:
    labels: dict[str, str] = v.table_of(_label_key, _label_value, MAX_LABELS)(value)
    for key, text in labels.items():
        if len(key) + len(text) > MAX_LABEL_PAIR:
            raise v.BadValue(
                f"{v.shown(key)} is too long. Allowed: {MAX_LABEL_PAIR} characters "
                "for key and value together."
            )
    return labels


def _version(value: object) -> int:
    number: int = v.integer(1, 10**9)(value)
    if number > VERSION:
        raise v.BadValue(
            f"{number} is from a later release; this one reads version {VERSION}. Upgrade gpu-tui."
        )
    return number


def read_startup_script(value: object) -> str:
    script = v.script(value)
    if script.lstrip().startswith("#cloud-config"):
        raise v.BadValue("is a cloud-init document, which would not run. Give a script.")
    if re.match(r"\s+#!(?!.*\b(ba)?sh\b)", script):
        raise v.BadValue("has space before its #! line, so bash would run it. Remove the indent.")
    if re.fullmatch(r"[\w.~-][\w./~-]*\.(sh|py)", script.strip()):
        raise v.BadValue(
            f"{v.shown(script)} looks like a file's name, and no file is copied to the nodes. "
            "Give the script's text, or name its file in startup_script_file."
        )
    return script


def _script_path(value: object) -> str:
    if isinstance(value, str) and ("\n" in value.strip() or value.startswith("#!")):
        raise v.BadValue("is a script's text. Give a file's path, or use startup_script.")
    return v.text(value)


class NodeSettings(Struct, frozen=True, omit_defaults=True):
    written_gpu: Annotated[
        str | tuple[str, ...],
        Key("GPU model, as `gpu-tui offers` names it, or a list of them.", _choices, "choices"),
    ] = field(default="", name="gpu")
    gpu_memory_gb: Annotated[
        int | None,
        Key("Instead of a model, any GPU with at least this much memory.", v.integer(1, 10000)),
    ] = None
    gpus: Annotated[
        int | None, Key("GPUs per node. Default 1, or with scale.gpus any.", v.integer(1, 64))
    ] = None
    machine: Annotated[
        str | None,
        Key("Machine type. Default: the cheapest that fits, kept for the fleet's life.", v.text),
    ] = None
    spot: Annotated[
        bool, Key("Cheaper machines that the cloud may preempt at any time.", v.boolean)
    ] = False
    pricing: Annotated[
        tuple[Pricing, ...],
        Key(
            "Acceptable pricing: on-demand (default), spot and flex-start.",
            v.not_empty(v.list_of(read_pricing, MAX_CHOICES), "Name one, or remove the key."),
        ),
    ] = ()
    disk_gb: Annotated[
        int | None, Key("Boot disk size in GB. Default 100.", v.integer(10, 65536))
    ] = None
    data_disk_gb: Annotated[
        int | None,
        Key(
            "A disk per node, mounted at /data, that outlives the node's replacement. In GB.",
            v.integer(10, 65536),
        ),
    ] = None
    image: Annotated[
        str | None,
        Key("`pytorch`, or an Ubuntu image in the cloud's own naming. Default: 24.04.", v.text),
    ] = None
    startup_script: Annotated[
        str | None,
        Key("A script's text, run once as root after the GPUs work.", read_startup_script, "lines"),
    ] = None
    # A checked profile has the file's text in `startup_script`, and never this key.
    startup_script_file: Annotated[
        str | None,
        Key("Instead of startup_script, the script's file, relative to the profile.", _script_path),
    ] = None
    auto_repair: Annotated[
        bool,
        Key("Reboot or replace unhealthy nodes, and bring back preempted ones.", v.boolean),
    ] = False
    kubernetes_version: Annotated[
        str | None,
        Key(
            "Such as 1.35. Default: the cloud's current version when the cluster is made.",
            v.matching(r"[0-9]+\.[0-9]+[0-9a-z.+-]*", 'a version in quotes, such as "1.35"'),
        ),
    ] = None

    @property
    def gpu(self) -> str:
        return v.only(self.written_gpu)

    @property
    def gpu_models(self) -> tuple[str, ...]:
        return v.all_of(self.written_gpu)

    @property
    def pricings(self) -> tuple[Pricing, ...]:
        return self.pricing or (("spot",) if self.spot else ("on-demand",))

    def paid_as(self, pricing: Pricing) -> "NodeSettings":
        """Return these with one way to pay, as release 0.1.0 spells it if it has it."""
        named = (pricing,) if pricing == "flex-start" else ()
        return replace(self, spot=pricing == "spot", pricing=named)

    @property
    def gpu_count(self) -> int:
        return self.gpus or 1

    @property
    def kubernetes_release(self) -> tuple[int, ...]:
        """Major and minor, or () if the version is the cloud's choice."""
        return tuple(map(int, re.findall(r"\d{1,9}", self.kubernetes_version or "")[:2]))

    @property
    def boot_disk_gb(self) -> int:
        return self.disk_gb or 100


class SearchSettings(Struct, frozen=True, omit_defaults=True):
    order: Annotated[
        str | None,
        Key(
            "The order in which candidates are tried: cheapest (default) or as-written.",
            v.one_of("cheapest", "as-written", aliases={"as written": "as-written"}),
        ),
    ] = None
    wait: Annotated[
        int | None, Key("Keep trying this long, such as 2h. Default: one round.", v.duration)
    ] = None

    @property
    def keeps_order(self) -> bool:
        return self.order == "as-written"


class Limits(Struct, frozen=True, omit_defaults=True):
    expires_after: Annotated[
        int | None,
        Key(
            "End the fleet this long after it came up or was last started, such as 8h.", v.duration
        ),
    ] = None
    idle_after: Annotated[
        int | None, Key("End the fleet once it has been idle this long, such as 45m.", v.duration)
    ] = None
    action: Annotated[
        str | None,
        Key(
            "What expiry and the idle limit do: destroy (default), stop or park. "
            "Required with a data disk.",
            v.one_of("destroy", "stop", "park"),
        ),
    ] = None
    max_hourly: Annotated[
        float | None,
        Key("Refuse the fleet if it costs more per hour at its maximum.", v.amount),
    ] = None

    @property
    def ending(self) -> str:
        return self.action or "destroy"

    @property
    def fate(self) -> str:
        return {"stop": "stopped", "park": "parked"}.get(self.ending, "destroyed")


class Profile(Struct, frozen=True, omit_defaults=True):
    version: Annotated[int, Key("The profile format's version.", _version)] = VERSION
    name: Annotated[
        str, Key("The fleet's name. Default: the file's name without .toml.", fleet_name)
    ] = ""
    written_provider: Annotated[
        str | tuple[str, ...], Key("The cloud, a list of clouds, or any.", _choices, "choices")
    ] = field(default="", name="provider")
    kind: Annotated[
        str,
        Key(
            "The kind of fleet: instances, group, kubernetes or servers.",
            v.one_of(*KINDS),
            required=True,
        ),
    ] = ""
    written_location: Annotated[
        str | tuple[str, ...],
        Key("A zone, a region, an area such as europe, a list, or any.", _choices, "choices"),
    ] = field(default="", name="location")
    fallback_locations: Annotated[
        tuple[str, ...],
        Key(
            "Tried in order if the first deploy meets a stock-out.",
            v.list_of(v.text, MAX_FALLBACKS),
        ),
    ] = ()
    node: NodeSettings = NodeSettings()
    scale: Scale = Scale()
    search: SearchSettings = SearchSettings()
    access: Access = Access()
    limits: Limits = Limits()
    labels: Annotated[
        dict[str, str], Key("Your own labels, put on the cloud's resources.", _labels)
    ] = {}
    servers: Annotated[tuple[Server, ...], Key("The machines to adopt over SSH.", rows=Server)] = ()
    settings: dict[str, Any] = {}  # the cloud's own table, already checked
    tables: dict[str, dict[str, Any]] = {}  # with several clouds, each one's own table

    @property
    def provider(self) -> str:
        return v.only(self.written_provider)

    @property
    def providers(self) -> tuple[str, ...]:
        return v.all_of(self.written_provider)

    @property
    def location(self) -> str:
        return v.only(self.written_location)

    @property
    def locations(self) -> tuple[str, ...]:
        return v.all_of(self.written_location)

    def settings_for(self, provider: str) -> dict[str, Any]:
        return self.tables.get(provider, self.settings)
