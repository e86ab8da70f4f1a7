"""`make bench`: all but the fault campaign, which takes much longer."""

import compileall
import os
import platform
import subprocess
import sys

from tests.user import ROOT

compileall.compile_dir(ROOT / "gpu_tui", quiet=1)  # as an installed copy would be
print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
for name in ("start", "deploy", "search", "link", "live", "scale", "nodes", "jobs", "job_log"):
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT, check=True)
