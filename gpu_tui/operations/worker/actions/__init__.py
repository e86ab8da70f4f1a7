"""A class for each action: its target, its review, how it runs and the state that it leaves."""

from gpu_tui.model.actions import ActionName
from gpu_tui.operations.worker.actions.base import Action
from gpu_tui.operations.worker.actions.destroy import Destroy
from gpu_tui.operations.worker.actions.extend import Extend
from gpu_tui.operations.worker.actions.recover import Recover
from gpu_tui.operations.worker.actions.refresh import Refresh
from gpu_tui.operations.worker.actions.scale import Scale
from gpu_tui.operations.worker.actions.start import Start
from gpu_tui.operations.worker.actions.stop import Stop
from gpu_tui.operations.worker.actions.up import Up

ACTIONS: dict[ActionName, type[Action]] = {
    "up": Up,
    "scale": Scale,
    "stop": Stop,
    "start": Start,
    "refresh": Refresh,
    "destroy": Destroy,
    "recover": Recover,
    "extend": Extend,
}
