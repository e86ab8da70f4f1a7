"""Commands about this computer."""

from gpu_tui.base.paths import Home, engine_folder
from gpu_tui.cli.common import command, fleet_argument
from gpu_tui.cli.operation import print_checks
from gpu_tui.cli.output import print_err, print_out, print_table
from gpu_tui.clouds.cloud import Check
from gpu_tui.clouds.registry import cloud_of, clouds
from gpu_tui.fleets.daemon import is_alive
from gpu_tui.fleets.overview import Fleets
from gpu_tui.fleets.saved import planned_spec
from gpu_tui.profiles.config import shared_backend


@command("GPU_TUI_PULUMI_FROM=go gpu-tui setup")
def setup(_home: Home) -> None:
    """Install the Pulumi version that gpu-tui is tested with."""
    from gpu_tui.operations.engine import set_up_engine

    engine = set_up_engine(print_err)
    print_out(f"Pulumi {engine.version} is ready: {engine.path}")


@command("gpu-tui doctor trainers")
@fleet_argument(required=False)
def doctor(home: Home, fleet: str | None) -> int:
    """Check Pulumi and cloud credentials, and show gpu-tui's folders.

    With a FLEET, also checks its cloud's APIs, permissions and quota. Fails if Pulumi is
    missing, or if one of that fleet's checks fails.
    """
    from gpu_tui.operations.environment import local_state, passphrase_file
    from gpu_tui.operations.preflight import cloud_checks, engine_check, preflight

    places = {
        "Profiles": home.profiles,
        "Settings": home.config_file,
        "Themes": home.themes,
        "Fleets": home.fleets,
        "Pulumi's state": shared_backend(home) or local_state(home),
        "Passphrase": passphrase_file(home),
        "Cache": home.cache,
        "Engine": engine_folder(),
        "Watcher": f"{'running' if is_alive(home) else 'not running'}; log: {home.background_log}",
    }
    print_table(("WHAT", "WHERE"), places.items())
    print_out("\nThis computer")
    print_checks(required := [engine_check()])
    if fleet:
        spec, missing = planned_spec(Fleets(home), fleet)
        checks = [Check("Profile", "failed", part.message, part.hint) for part in missing]
        checks += cloud_checks(home, cloud_of(spec), None) if missing else preflight(home, spec)
        print_out(f"{cloud_of(spec).title}, for {spec.name}")
        print_checks(checks)
        required += checks
    else:
        for cloud in clouds().values():
            if checks := cloud_checks(home, cloud, None):
                print_out(cloud.title)
                print_checks(checks)
    return int(any(check.result == "failed" for check in required))
