#!/bin/sh
# Opens the app in the sandbox. With no terminal, runs a sample's whole life in a scratch home.
set -eu
if [ -t 0 ] && [ -t 1 ]; then exec gpu-tui --sandbox; fi
GPU_TUI_HOME=$(mktemp -d)
export GPU_TUI_HOME GPU_TUI_SANDBOX_DELAY="${GPU_TUI_SANDBOX_DELAY:-0.3}"
trap 'rm -rf "$GPU_TUI_HOME"' EXIT
gpu-tui --sandbox up sample_fleets/gcp-group-cpu.toml --yes --wait
gpu-tui --sandbox status gcp-group-cpu
gpu-tui --sandbox destroy gcp-group-cpu --yes
