#!/bin/bash
# Host settings for a GPU node: the one step that is named, or else all that apply.
# Safe to run again, and beside a job. It restarts nothing, and does not reload systemd, since a
# reload takes the GPUs away from running containers.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l
umask 022
sources=/etc/apt/sources.list.d
former_list=$sources/gpu-tui.list
former_key=/etc/apt/keyrings/nvidia-ctk.asc

fail() { echo "$1" && exit 1; }

apt_get() {
  local tries=0
  until apt-get -y -o DPkg::Lock::Timeout=120 "$@"; do
    ((++tries < 3)) || return 1
    sleep 20
  done
}

# New libraries break under the loaded module, and a prebuilt module breaks on a new kernel.
hold_upgrades() {
  echo 'Unattended-Upgrade::Package-Blacklist { "linux-"; "nvidia-"; "libnvidia-"; };' \
    >/etc/apt/apt.conf.d/60-gpu-tui-hold
}

# apt refuses to work if one repository is listed with two keys. These are the names in NVIDIA's
# instructions, so following those replaces this entry instead of adding a second.
add_repository() {
  local site=https://nvidia.github.io/libnvidia-container
  local key=/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg
  if ! grep -rqs --include='*.list' --include='*.sources' --exclude="${former_list##*/}" \
    "^[^#]*$site/stable/deb" "$sources"; then
    command -v gpg || apt_get install gpg
    if [ -s "$former_key" ]; then
      gpg --dearmor <"$former_key" >"$key"
    else
      command -v curl || apt_get install curl
      curl --fail --silent --show-error --location --retry 5 "$site/gpgkey" | gpg --dearmor >"$key"
    fi
    echo "deb [signed-by=$key] $site/stable/deb/\$(ARCH) /" >$sources/nvidia-container-toolkit.list
  fi
  rm -f "$former_list" "$former_key"
}

# Otherwise each nvidia-smi initialises the GPUs anew, which is slow and can read as use.
# Ubuntu starts nvidia-persistenced with the mode off.
enable_persistence() {
  nvidia-smi -pm 1 || fail "nvidia-smi cannot turn persistence mode on."
  cat >/etc/systemd/system/gpu-tui-persistence.service <<UNIT
[Unit]
Wants=nvidia-persistenced.service
After=nvidia-persistenced.service
PartOf=nvidia-persistenced.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=$(command -v nvidia-smi) -pm 1
[Install]
WantedBy=multi-user.target
UNIT
  systemctl enable --no-reload gpu-tui-persistence.service
}

# From B200 on, the switches are behind a network bridge, and the GPU driver does not list them.
has_nvswitch() {
  compgen -G '/proc/driver/nvidia-nvswitch/devices/*' ||
    grep -qs SW_MNG /sys/class/infiniband/*/device/vpd
}

# Without it the GPUs are listed, and CUDA fails with error 802. It must be the driver's version.
start_fabric_manager() {
  if ! has_nvswitch || pgrep -f '^[^ ]*nv-fabricmanager( |$)'; then return; fi
  local driver package name=nvidia-fabricmanager
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader | sed -n 1p)
  if [[ "$(nv-fabricmanager --version) " != *" $driver "* ]]; then
    apt_get update || fail "apt cannot update its package lists."
    # Some repositories put the branch in the package's name.
    package=$(apt-cache madison "$name-${driver%%.*}" $name |
      awk -v wanted="$driver-" 'index($3, wanted) == 1 && !found++ { print $1 "=" $3 }')
    [ -n "$package" ] || fail "apt offers no fabric manager for driver $driver, and CUDA needs one."
    apt_get install --allow-downgrades --no-remove "$package" || fail "apt cannot install $package."
  fi
  systemctl enable --no-reload $name
  systemctl start $name || fail "The fabric manager does not start: see journalctl -u $name."
}

case ${1:-all} in
upgrades) hold_upgrades ;;
repository) add_repository ;;
gpus)
  enable_persistence
  start_fabric_manager
  ;;
all)
  hold_upgrades
  if [ -e "$former_list" ]; then add_repository; fi
  enable_persistence
  start_fabric_manager
  ;;
*) fail "Usage: $0 [upgrades|repository|gpus]" ;;
esac
