"""A folder that stands in for a node, with every program that would touch a machine recorded."""

import base64
import gzip
import re
import shutil
import subprocess

import yaml

from tests.sshd import required, write_script

DRIVER = "580.95.05"
KEY = b"a signing key"
ARMORED_KEY = (
    "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n"
    f"{base64.b64encode(KEY).decode()}\n-----END PGP PUBLIC KEY BLOCK-----\n"
)
_PATHS = r"/etc/|/var/|/usr/share/|/proc/|/sys/|/dev/disk/|(?<= )/data\b"
_HARMLESS = "awk bash cat date grep mkdir mv rm sed tail timeout touch uname"
_SILENT = "chmod id lspci sleep usermod dpkg blockdev mkfs.ext4 mount resize2fs"


def files(document):
    """The files that cloud-init would write."""

    def content(file):
        if "encoding" not in file:
            return file["content"]
        data = base64.b64decode(file["content"])
        return {"b64": bytes, "gz+b64": gzip.decompress}[file["encoding"]](data).decode()

    return {file["path"]: content(file) for file in yaml.safe_load(document)["write_files"]}


class Machine:
    def __init__(self, folder):
        self.root, self.programs = folder / "root", folder / "bin"
        self.programs.mkdir()
        for name in ("apt/apt.conf.d", "apt/sources.list.d", "systemd/system"):
            self.path(f"/etc/{name}").mkdir(parents=True)
        for name in ("/var/log", "/usr/share/keyrings"):
            self.path(name).mkdir(parents=True)
        self.put("/calls", "")
        self.put("/key", ARMORED_KEY)
        for name in _HARMLESS.split():
            (self.programs / name).symlink_to(shutil.which(name))
        for name in _SILENT.split():
            self.stub(name)
        root = self.root
        self.stub("gpg", f'exec {required("gpg")} --homedir {folder} --quiet "$@"')
        self.stub("curl", f"cat {root}/key")
        self.stub("modprobe", f"touch {root}/loaded")
        self.stub("nvidia-smi", f"test -e {root}/loaded && echo {DRIVER} && echo {DRIVER}")
        self.stub("mountpoint", "false")
        self.stub("blkid", 'exit "$BLKID"')
        self.stub("pgrep", f"test -e {root}/fabric-running")
        self.stub("systemctl")
        self.stub("apt-cache")
        # The toolkit's command exists only once its package is installed.
        self.stub("nvidia-ctk")
        (self.programs / "nvidia-ctk").rename(folder / "nvidia-ctk")
        install = f"mv {folder}/nvidia-ctk {self.programs}"
        self.stub("apt-get", f'case "$*" in *container-toolkit) {install} ;; esac')

    def path(self, path):
        return self.root / path.lstrip("/")

    def put(self, path, text):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)

    def stub(self, name, body=""):
        write_script(self.programs / name, f'echo "{name} $*" >>{self.root}/calls\n{body}')

    def confined(self, script):
        """The script with its paths moved into the folder."""
        return re.sub(_PATHS, rf"{self.root}\g<0>", script)

    def add_nvswitch(self, *packages):
        """`packages` are the (name, version) pairs that apt knows."""
        self.put("/proc/driver/nvidia-nvswitch/devices/0000:0c:09.0", "")
        self.put("/madison", "".join(f"{name} | {at} | a mirror\n" for name, at in packages))
        self.stub("apt-cache", f"cat {self.root}/madison")

    def write(self, document):
        for path, text in files(document).items():
            self.put(path, self.confined(text))
            self.path(path).chmod(0o755)

    def run(self, script, blkid=0):
        variables = {"PATH": str(self.programs), "BLKID": str(blkid)}
        command = [self.path(f"/etc/gpu-tui/{script}")]
        return subprocess.run(command, env=variables, timeout=60, capture_output=True, text=True)

    @property
    def calls(self):
        return self.path("/calls").read_text()

    @property
    def log(self):
        return self.path("/var/log/gpu-tui-setup.log").read_text()
