#!/bin/sh
# Prints what a node is doing, and changes nothing there. An empty value is unknown.
#
#   gpu-tui stage=done cpu=12.5
#   gpu-tui fabric Completed, Success        one for each GPU, as are lines of `fabric-q`
#   (the output of nvidia-smi)
#   gpu-tui status=0 seconds=1 logins=0 work=0 manager=running unit=active
stage_file=$1 script_folder=$2 fields=$3 timeout=$4
export LC_ALL=C

stage=$(cat "$stage_file")
[ "${stage:-done}" = "done" ] && stage=$(cat "$HOME/$script_folder/stage" || echo "$stage")
[ -z "$stage" ] && [ -e /run/cloud-init/status.json ] && [ ! -e /run/cloud-init/result.json ] &&
  stage=cloud-init
cpu=$( (head -n 1 /proc/stat; sleep 0.2; head -n 1 /proc/stat) | awk '{
  all = $2 + $3 + $4 + $5 + $6 + $7 + $8 + $9 - all; idle = $5 + $6 - idle
} END { if (NR == 2 && all > 0) printf "%.1f", 100 * (all - idle) / all }')
echo "gpu-tui stage=$stage cpu=$cpu"

# An nvidia-smi that hangs in the kernel cannot be killed, so each probe would leave one more.
# One that hangs while it exits has lost its arguments.
stuck=$(ps -C nvidia-smi -o etimes=,args= | awk -v most=$((timeout + 5)) -v ours="$fields" '
  $1 + 0 > most && (index($0, ours) || $NF == "[nvidia-smi]")')
[ -z "$stuck" ] || exit 0

# All calls share one deadline.
started=$(date +%s)
smi() {
  left=$((started + timeout - $(date +%s)))
  [ "$left" -gt 0 ] || return 124
  timeout -k 2 "$left" nvidia-smi "$@" 2>&1
}
query() { smi "--query-gpu=$1" --format=csv,noheader,nounits ${2:+-i "$2"}; }

# A driver that lacks one field refuses the whole query, so the fabric has its own. It runs beside
# the other, since without persistence mode a call can take half a minute.
query fabric.state,fabric.status | awk '{ print "gpu-tui fabric " $0 }' &
rows=$(query "$fields")
status=$?
seconds=$(($(date +%s) - started))
wait

case $rows in
*B[0-9]00*)
  # The fields are reported to be wrong on some Blackwell boards. This is too slow to ask of all.
  smi -q | awk -F ' +: ' '
    /^ *Fabric *$/ { inside = 1; next }
    inside && $1 ~ /^ *State$/ { state = $2; next }
    inside { print "gpu-tui fabric-q " state ", " ($1 ~ /^ *Status$/ ? $2 : ""); inside = 0 }'
  ;;
*", GPU-"*) ;;
*"device handle"*)
  # Older drivers list no GPU once one is lost, but still answer for each of the others.
  for index in $(seq 0 15); do
    row=$(query "$fields" "$index") && echo "$row"
  done
  ;;
esac
printf '%s\n' "$rows"

# Use is looked for last, so that work which began during a slow nvidia-smi is seen.
processes=$(ps -e -o args=)
logins=$([ -n "$processes" ] && {
  printf '%s\n' "$processes" | grep '^sshd[^ ]*: .*[@,]pts/'
  who | grep -v -e '(tmux' -e ':S[.]'
} | grep -c .)
work=$(grep -lsxzF GPU_TUI_WORK=1 /proc/[0-9]*/environ | grep -c .)

manager=
if [ -n "$processes" ] && [ -n "$(ls /proc/driver/nvidia-nvswitch/devices 2>/dev/null)" ]; then
  manager=running
  printf '%s\n' "$processes" | grep -Eq '^[^ ]*nv-fabricmanager( |$)' || manager=down
fi
unit=
case $manager$rows in
down* | *[HB][0-9]0*) unit=$(timeout 3 systemctl is-active nvidia-fabricmanager) ;;
esac
echo "gpu-tui status=$status seconds=$seconds logins=$logins work=$work manager=$manager unit=$unit"
