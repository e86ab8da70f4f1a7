"""A profile's [scale] table."""

from typing import Annotated

from msgspec import Struct

from gpu_tui.profiles import values as v
from gpu_tui.profiles.schema import Key

MAX_NODES = 1000


class Scale(Struct, frozen=True, omit_defaults=True):
    count: Annotated[int | None, Key("A fixed number of nodes.", v.integer(1, MAX_NODES))] = None
    gpus: Annotated[
        int | None,
        Key("Instead of a count, exactly this many GPUs, on equal nodes.", v.integer(1, 16000)),
    ] = None
    min: Annotated[int | None, Key("Fewest nodes when autoscaling.", v.integer(0, MAX_NODES))] = (
        None
    )
    max: Annotated[int | None, Key("Most nodes when autoscaling.", v.integer(1, MAX_NODES))] = None
    metric: Annotated[
        str | None, Key("What autoscaling follows: cpu (default) or gpu.", v.one_of("cpu", "gpu"))
    ] = None
    target: Annotated[
        float | None,
        Key("The utilization that autoscaling aims at, such as 0.6 (default) or 60%.", v.fraction),
    ] = None
    cooldown: Annotated[
        int | None,
        Key("Time that new nodes get to boot before scaling again. Default 5m.", v.duration),
    ] = None

    @property
    def autoscaled(self) -> bool:
        return self.count is None and self.max is not None

    @property
    def fewest(self) -> int:
        return self.count or self.min or 0

    @property
    def most(self) -> int:
        return self.count or self.max or 0

    @property
    def signal(self) -> str:
        return self.metric or "cpu"

    @property
    def target_use(self) -> float:
        return self.target or 0.6

    @property
    def cooldown_s(self) -> int:
        return self.cooldown or 300

    def __str__(self) -> str:
        return f"{self.fewest}–{self.most}" if self.autoscaled else str(self.most)
