"""A node without SSH, for tests of what runs on a node rather than of how it gets there."""

import shlex

from gpu_tui.model.inventory import Node
from gpu_tui.nodes import probe
from gpu_tui.nodes.transport import sh
from tests.sshd import L40S, write_script


def skip_cpu_sample(bin_folder):
    """Make the probe's `sleep 0.2` return at once. The CPU's use may then be unknown."""
    write_script(bin_folder / "sleep", '[ "$1" = 0.2 ] || exec /bin/sleep "$@"')


def redirect_probe(monkeypatch, paths):
    """Make the probe read other files than this machine's, given by the path that each replaces."""

    def redirected(text):
        for path, stand_in in paths.items():
            assert path in "".join((probe.PROBE_SCRIPT, *probe.PROBE_ARGUMENTS))
            text = text.replace(path, stand_in)
        return text

    script, *arguments = map(redirected, (probe.PROBE_SCRIPT, *probe.PROBE_ARGUMENTS))
    monkeypatch.setattr(probe, "PROBE_COMMAND", sh(f"{script}probe", *arguments))


class LocalNode:
    """`ssh` in `client_bin` runs its command here, in `home` and with `bin` first on the PATH."""

    def __init__(self, folder, client_bin):
        self.folder, self.home, self.bin = folder, folder / "home", folder / "bin"
        self.home.mkdir(parents=True)
        self.bin.mkdir()
        self.set_nvidia_smi(L40S)
        skip_cpu_sample(self.bin)
        write_script(self.bin / "ps", '[ "$1" = -C ] || echo sshd')
        write_script(self.bin / "who", "")
        write_script(self.bin / "dmesg", "")
        write_script(self.bin / "sudo", "echo 'sudo: a password is required' >&2; exit 1")
        variables = shlex.join([f"HOME={self.home}", f"PATH={self.bin}:/usr/bin:/bin"])
        write_script(
            client_bin / "ssh",
            'while [ "${1#-o}" != "$1" ]; do shift; done; shift\n'  # the options, and the host
            f'cd {shlex.quote(str(self.home))} && exec env -i {variables} sh -c "$*"',
        )

    def node(self):
        return Node("lab-0", "lab-0", "127.0.0.1", private_address="127.0.0.1")

    def set_nvidia_smi(self, output, status=0):
        write_script(self.bin / "nvidia-smi", f"printf %s {shlex.quote(output)}; exit {status}")
