import subprocess
import sys

from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.registry import clouds
from tests.user import ROOT


def test_every_clouds_folder_is_registered_and_gives_every_required_attribute():
    folders = {path.parent.name for path in (ROOT / "gpu_tui/clouds").glob("*/provider.py")}
    assert clouds().keys() == folders
    for cloud in clouds().values():
        assert [name for name in Cloud.__annotations__ if not hasattr(cloud, name)] == []


def test_pulumi_and_http_clients_load_only_when_they_are_asked_for():
    script = (
        "import sys\n"
        "from gpu_tui.clouds.registry import clouds\n"
        "assert clouds() and 'requests' not in sys.modules\n"
        "apis = [cloud.connect() for cloud in clouds().values()]\n"
        "assert 'requests' in sys.modules and 'pulumi' not in sys.modules\n"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
