"""The keys that act on the node under the cursor, or on the selected nodes."""

from msgspec.structs import replace
from textual.binding import Binding

from gpu_tui.model.actions import ActionName
from gpu_tui.model.inventory import Node
from gpu_tui.nodes.advice import brief_detail
from gpu_tui.nodes.probe import boot_log
from gpu_tui.operations.access import deployed_spec, login
from gpu_tui.operations.backends import transport
from gpu_tui.operations.requests import request_for
from gpu_tui.ui import terminal
from gpu_tui.ui.dialogs import Prompt, Reader
from gpu_tui.ui.exec_flow import run_on_nodes
from gpu_tui.ui.live.nodes_pane import NodesPane
from gpu_tui.ui.page import flow
from gpu_tui.ui.screens.fleet_actions import FleetKeys

NODE_BINDINGS = [
    Binding("b", "boot_log", "boot log", tooltip="Show the node's boot log"),
    Binding("F", "shell(True)", "Open a shell, forwarding ports", show=False),
    Binding(
        "B", "node('reboot')", "reboot", show=False, tooltip="Reboot the node, or those selected"
    ),
    Binding(
        "N", "node('replace')", "replace", show=False, tooltip="Replace the node, or those selected"
    ),
    Binding(
        "minus",
        "node('remove')",
        "remove",
        show=False,
        tooltip="Remove the node, or those selected",
    ),
]


class NodeKeys(FleetKeys):
    CHANGING = frozenset({"shell", "node"})
    _node_pane: NodesPane

    @property
    def _node(self) -> Node | None:
        """The node under the cursor, while the nodes' pane is the chosen one."""
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("shell", "boot_log", "node") and not self._node:
            return False
        return super().check_action(action, parameters)

    def shows_in_bar(self, binding: Binding) -> bool:
        """Offer the keys that mend a node first, while the cursor is on one that needs them."""
        view = self._node_pane.current
        is_called_for = self._node_pane.selected or (view and view.tone == "error")
        if binding.action.startswith("node("):
            return bool(is_called_for) or self.has_class("-wide")
        is_for_fleet = binding.action.startswith("fleet(")
        is_for_fleet &= bool(is_called_for) or "job" not in binding.action
        is_crowded = view and self._node and not self.has_class("-wide")  # a node's keys come first
        return not (is_for_fleet and is_crowded) and super().shows_in_bar(binding)

    def action_back(self) -> None:
        if self._node_pane.selected and not self.query("#search"):
            self._node_pane.clear_selection()
        else:
            super().action_back()

    def _about_node(self) -> str:
        view, spec = self._node_pane.current, self.fleet and self.fleet.record.live_spec
        if not (view and spec):
            return ""
        node, reading = view.node, view.reading
        if reading and reading.detail:
            return f"{node.name}: {brief_detail(self.app.home, spec, reading)}"
        gpu = reading.gpus[0] if reading and reading.gpus else None
        facts = (
            node.address and f"{node.user}@{node.address}",
            node.private_address and f"private {node.private_address}",
            node.machine.type if node.machine else "",
            f"{gpu.name.removeprefix('NVIDIA ')}, driver {gpu.driver}" if gpu else "",
        )
        return " · ".join(filter(None, facts))

    @flow
    async def action_shell(self, forward: bool = False) -> None:
        node, fleet = self._node, self.fleet
        if not node or not fleet:
            return
        login(self.app.home, deployed_spec(fleet))
        ports: list[str] | None = []
        if forward:
            text = "Ports to forward while the shell is open, as PORT or LOCAL:REMOTE."
            ports = await self.app.push_screen_wait(Prompt(node.name, text, str.split, "8888"))
        if ports is not None:
            words = (*(f"--forward={port}" for port in ports), "--", fleet.name, node.name)
            terminal.run_command(self.app, "ssh", *words, pause=False)

    @flow
    async def action_node(self, action: ActionName) -> None:
        from gpu_tui.ui.screens.review import ReviewPage

        if self._node and self.fleet:
            fleet = self.app.fleets.find(self.fleet.name)
            names = tuple(node.name for node in self._node_pane.selected or [self._node])
            request = replace(request_for(self.app.home, fleet, action), nodes=names)
            await self.app.push_screen(ReviewPage(fleet, request))

    @flow
    async def action_fleet(self, name: str) -> None:
        names = [node.name for node in self._node_pane.selected]
        if name == "run_everywhere" and names and self.fleet:
            await run_on_nodes(self.app, self.fleet, names)
        else:
            super().action_fleet(name)

    @flow
    async def action_boot_log(self) -> None:
        if (node := self._node) and self.fleet:
            with self.app.doing(f"{node.name} is being asked for its boot log"):
                text = await boot_log(transport(self.app.home, deployed_spec(self.fleet)), node)
            await self.app.push_screen(Reader.text(f"Boot log of {node.name}", text))
