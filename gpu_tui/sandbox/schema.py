"""The simulated clouds' rules and answers that need no memory. `plan` uses these too."""

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.sandbox import gcp, linode, ovh
from gpu_tui.sandbox.kinds import Inputs, Kind, Simulation
from gpu_tui.sandbox.store import SimulatedResource

SIMULATIONS = {"gcp": gcp.SIMULATION, "linode": linode.SIMULATION, "ovh": ovh.SIMULATION}


def simulation(token: str) -> Simulation:
    return SIMULATIONS[token.partition(":")[0]]


def kind_of(token: str) -> Kind:
    if kind := simulation(token).kinds.get(token):
        return kind
    raise GpuTuiError(f"The sandbox does not know the resource type {token}.")


def refusals(token: str, inputs: Inputs) -> list[str]:
    return list(kind_of(token).rules(inputs))


def invoke(token: str, arguments: Inputs) -> Inputs:
    if answer := simulation(token).invokes.get(token):
        return answer(arguments)
    raise GpuTuiError(f"The sandbox does not know the function {token}.")


def new_resource(
    token: str, inputs: Inputs, fleet: str, serial: int, now: float
) -> SimulatedResource:
    kind = kind_of(token)
    name = inputs[kind.name] + (str(serial) if kind.name == "namePrefix" else "")
    thing_id = kind.id.format_map({**inputs, "name": name, "serial": serial})
    thing = SimulatedResource(
        thing_id, token, name, "", fleet, serial, now, owner=inputs.get(kind.parent, "")
    )
    take_inputs(thing, inputs)
    return thing


def take_inputs(thing: SimulatedResource, inputs: Inputs) -> None:
    kind = kind_of(thing.type)
    thing.inputs = {key: value for key, value in inputs.items() if key not in kind.write_only}
    thing.place = inputs.get(kind.place, thing.place)
    outputs = thing.inputs | kind.outputs(thing)
    thing.outputs = {key: value for key, value in outputs.items() if value is not None}
