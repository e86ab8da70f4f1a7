#!/bin/bash
# Brings an Ubuntu machine to a working driver, Docker and the NVIDIA container toolkit, then runs
# the user's script. Safe to run again: after a reboot it goes on where it was.
set -euo pipefail
# shellcheck source=/dev/null
. /etc/gpu-tui/settings
state=/var/lib/gpu-tui
mkdir -p "$state"
exec >>/var/log/gpu-tui-setup.log 2>&1
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l HOME=/root

stage() { echo "$1" >"$state/stage" && echo "$(date -Is) $1"; }
trap 'stage failed' ERR
set -E

# Other first-boot jobs hold apt's lock, and mirrors have bad minutes.
apt_get() {
  local tries=0
  until apt-get -y -o DPkg::Lock::Timeout=600 -o APT::Update::Error-Mode=any "$@"; do
    ((++tries < 5)) || return 1
    sleep 20
    dpkg --configure -a || echo "dpkg is busy or cannot finish; trying apt again"
  done
}

install_driver() {
  nvidia-smi -L && return
  if grep -rqs developer.download.nvidia.com /etc/apt/sources.list.d; then
    echo "NVIDIA's own driver repository is in use and its driver does not work: mend that one."
    return 1 # mixing it with Ubuntu's packages would break both
  fi
  # Headers for the running kernel, and for the ones that will follow it.
  apt_get install "linux-headers-$(uname -r)" "linux-headers-$(uname -r | sed 's/.*-//')"
  apt_get install "nvidia-headless-580-server$MODULE" nvidia-utils-580-server
  if modprobe -r nouveau && modprobe nvidia && nvidia-smi -L; then return; fi
  test ! -e "$state/rebooted" # one reboot is the cure; a second would be a loop
  touch "$state/rebooted"
  stage rebooting
  systemctl reboot
  exit
}

install_containers() {
  command -v docker || apt_get install docker.io
  if ! command -v nvidia-ctk; then
    /etc/gpu-tui/tune repository
    apt_get update
    apt_get install nvidia-container-toolkit
  fi
  nvidia-ctk runtime configure --runtime=docker
  systemctl restart docker
  if id ubuntu; then usermod -aG docker ubuntu; fi
}

if [ "$INSTALL_DRIVER" = yes ]; then
  stage driver
  /etc/gpu-tui/tune upgrades
  apt_get update
  install_driver
  /etc/gpu-tui/tune gpus
  stage containers
  install_containers
fi
if [ "$GPU_METRICS_AGENT" = yes ]; then
  stage agent
  curl --fail --silent --show-error --retry 5 -o "$state/agent.sh" \
    https://dl.google.com/cloudagents/add-google-cloud-ops-agent-repo.sh
  bash "$state/agent.sh" --also-install
fi
# WAIT_FOR_DATA is only a hint. A fleet that gains or loses its data disks keeps this text, since
# new text would wipe its running nodes.
if [ "$WAIT_FOR_DATA" = yes ]; then
  stage data-disk
  for _ in {1..60}; do
    compgen -G "$DATA_DEVICE" && break
    sleep 5
  done
fi
if [ -n "$DATA_DEVICE" ] && compgen -G "$DATA_DEVICE"; then
  stage data-disk
  timeout 1800 bash -c 'until mountpoint -q /data; do sleep 5; done'
fi
touch "$state/finished" # before the user's script, which may reboot or never return
if [ -e /etc/gpu-tui/startup ]; then
  stage startup-script
  /etc/gpu-tui/startup
fi
stage "done"
