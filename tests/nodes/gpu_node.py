"""A stand-in for the nvidia-smi of a node with 8 H100s, in the layout of captures of real ones."""

import os

from tests.sshd import write_script

GPUS = 8
_UUID = "GPU-5f1c9a2e-7b3d-4c6a-9e10-00000000000$n"
_ROWS = {
    "--query-gpu=index,uuid,*": f"$n, {_UUID}, NVIDIA H100 80GB HBM3, 590.48.01, $use, "
    "$((19818 + use)), 81559, 59, 631.95, 700.00, Disabled",
    "--query-gpu=index,pci.bus_id,*": "$n, 00000000:1$n:00.0, None, 0, No, No, No, [N/A], "
    "0x0000000000000004, 0x0000000000000004",
    "--query-gpu=fabric.state,*": "Completed, Success",
    "--query-compute-apps=gpu_uuid,pid,used_gpu_memory,process_name": f"{_UUID}, {os.getpid()}, "
    "$((19800 + use)), /opt/venv/bin/python3",
}


def install_busy_gpus(node):
    """Each GPU has a process, and the use that the file `use` in the node's home holds.

    If the home has a file `first`, nvidia-smi runs its shell text before it answers.
    """
    (node.home / "use").write_text("100\n")
    indexes = " ".join(map(str, range(GPUS)))
    cases = "".join(
        f'{query}) for n in {indexes}; do echo "{row}"; done ;;\n' for query, row in _ROWS.items()
    )
    script = f"[ ! -e first ] || . ./first\nread use <use\ncase $1 in\n{cases}*) exit 2 ;;\nesac"
    write_script(node.bin / "nvidia-smi", script)
