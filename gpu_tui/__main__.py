from gpu_tui.cli.main import run

run()
