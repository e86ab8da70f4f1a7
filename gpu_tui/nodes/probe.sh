#!/bin/sh
# Defines `probe`, which prints what a node is doing and changes nothing there, and `probe_use`,
# which prints only the figures that move. A shell may call them any number of times.
# An empty value is unknown. The lines with a star come from `probe` alone.
#
#   gpu-tui stage=done cpu=12.5 ram=65000000 available=61000000      in KiB
#   gpu-tui disk /dev/sda1 101430960 21734400 79680176 22% /         as df prints it
# * gpu-tui kernel [ 812.4] NVRM: Xid (PCI:0000:05:00): 79, ...
# * gpu-tui log=read uptime=900.1
# * gpu-tui health index,pci.bus_id,...      the fields that the driver has, then each GPU's values
# * gpu-tui fabric Completed, Success        one for each GPU, as are lines of `fabric-q`
#   gpu-tui process GPU-5f1c, 4242, 19818, /usr/bin/train            its memory is in MiB
#   gpu-tui owner 4242 ada
#   gpu-tui processes=0                      the status of that query
#   (the output of nvidia-smi)
#   gpu-tui status=0 seconds=1               and from `probe`: logins=0 work=0 manager=running unit=
stage_file=$1 script_folder=$2 fields=$3 timeout=$4 health_fields=$5 process_fields=$6
export LC_ALL=C
newline='
'

# Sets `now`, in hundredths of a second since the boot.
clock() {
  read -r uptime _ </proc/uptime || uptime=0.00
  now=$((${uptime%.*} * 100 + 1${uptime#*.} - 100))
}

sample_cpu() {
  clock
  read -r _ user nice system idle waiting irq softirq stolen _ </proc/stat
  sampled=$now idle=$((idle + waiting))
  all=$((user + nice + system + idle + irq + softirq + stolen))
}

# The CPU's use is that since the last call, or over 0.2 s.
print_host() {
  stage='' cpu='' ram='' available=''
  read -r stage <"$stage_file"
  script_stage=$HOME/$script_folder/stage
  [ "${stage:-done}" = "done" ] && [ -r "$script_stage" ] && read -r stage <"$script_stage"
  [ -z "$stage" ] && [ -e /run/cloud-init/status.json ] && [ ! -e /run/cloud-init/result.json ] &&
    stage=cloud-init

  [ -n "$sampled" ] || sample_cpu
  clock
  [ $((now - sampled)) -ge 20 ] || sleep 0.2
  all_before=$all idle_before=$idle
  sample_cpu
  if [ "$all" -gt "$all_before" ]; then
    tenths=$((1000 - 1000 * (idle - idle_before) / (all - all_before)))
    cpu=$((tenths / 10)).$((tenths % 10))
  fi

  while [ -z "$available" ] && read -r key size _; do
    case $key in
    MemTotal:) ram=$size ;;
    MemAvailable:) available=$size ;;
    esac
  done </proc/meminfo
  echo "gpu-tui stage=$stage cpu=$cpu ram=$ram available=$available"
}

# Sets `data` if a local disk is mounted there. A dead network or FUSE mount would hang df.
find_data_disk() {
  data=$(awk '$2 == "/data" { found = ($1 ~ /^\/dev\// && $3 !~ /^fuse/) || $3 == "zfs" }
    END { if (found) print "/data" }' /proc/mounts)
}

# Prints up to 512 lines of $2 behind the tag $1, so that no foreign text can pass for a fact.
print_tagged() {
  tag=$1 IFS=$newline
  set -f
  # shellcheck disable=SC2086
  set -- $2
  set +f
  unset IFS
  # Others may be printing too, and only a write of up to 4,096 bytes is never split.
  if [ $# -ge 1 ] && [ $# -le 12 ]; then
    printf "gpu-tui $tag %.300s\n" "$@"
    return
  fi
  count=0
  for line; do
    [ $((count += 1)) -le 512 ] || break
    printf 'gpu-tui %s %.300s\n' "$tag" "$line"
  done
}

print_disks() { print_tagged disk "$(exec timeout -k 2 2 df -Pk / ${data:+"$data"})"; }

# Only the last line of each GPU and Xid is kept, or a program that faults in a loop would bury a
# sick GPU's one line.
print_kernel_log() {
  log=$(timeout -k 2 5 dmesg) || log=$(timeout -k 2 5 sudo -n dmesg) || return
  case $log in
  *Xid* | *"fallen off the bus"*)
    printf '%s\n' "$log" | awk '
      /NVRM: The NVIDIA GPU / { opening = $0 }
      /NVRM: fallen off the bus/ { $0 = opening " " $0 }
      /SXid/ && !/, Fatal/ { next }
      match($0, /Xid \([^)]*\): [0-9]+/) || match($0, /GPU .*fallen off the bus/) {
        key = substr($0, RSTART, RLENGTH); last[key] = NR " " substr($0, 1, 300)
      }
      END { for (key in last) print last[key] }' |
      sort -n | tail -n 200 | sed 's/^[0-9]*/gpu-tui kernel/'
    ;;
  esac
  log=
  clock
  echo "gpu-tui log=read uptime=$uptime"
}

# An nvidia-smi that hangs in the kernel cannot be killed, so each probe would leave one more.
# One that hangs while it exits has lost its arguments. One that starts while ps runs, as another
# probe's may, is given an age of over a century.
is_smi_stuck() {
  ps -C nvidia-smi -o etimes=,args= |
    awk -v most=$((timeout + 5)) -v gpus="$fields" -v processes="$process_fields" '
      $1 + 0 <= most || $1 + 0 > 1e9 { next }
      index($0, gpus) || index($0, processes) || $NF == "[nvidia-smi]" { stuck = 1 }
      /gpu=index,pci[.]bus_id,.*nounits$/ { stuck = 1 }
      END { exit !stuck }'
}

# All calls share one deadline, counted from `started`. This replaces the shell, to save a fork, so
# it belongs in $(...) or a pipe.
smi() {
  clock
  left=$((timeout - (now - started) / 100))
  [ "$left" -gt 0 ] || exit 124
  exec timeout -k 2 "$left" nvidia-smi "$@" 2>&1
}
query() { smi "--query-gpu=$1" --format=csv,noheader,nounits ${2:+-i "$2"}; }

print_health() {
  asked=$health_fields
  until answer=$(query "$asked"); do
    lacking=$(printf '%s\n' "$answer" | sed -n 's/.*"\([^"]*\)" is not a valid field.*/\1/p')
    rest=$(echo "$asked" | tr , '\n' | grep -vxF -e "$lacking" | paste -s -d , -)
    [ "$rest" != "$asked" ] || break
    asked=$rest
  done
  print_tagged health "$asked$newline$answer"
}

# The fields are reported to be wrong on some Blackwell boards. This is too slow to ask of all.
print_fabric_report() {
  smi -q | awk -F ' +: ' '
    /^ *Fabric *$/ { inside = 1; next }
    inside && $1 ~ /^ *State$/ { state = $2; next }
    inside { print "gpu-tui fabric-q " state ", " ($1 ~ /^ *Status$/ ? $2 : ""); inside = 0 }'
}

print_processes() {
  listed=$(smi "--query-compute-apps=$process_fields" --format=csv,noheader,nounits)
  echo "gpu-tui processes=$?"
  print_tagged process "$listed"
  pids='' IFS=$newline
  set -f
  for line in $listed; do
    pid=${line#*, }
    pid=${pid%%,*}
    case $pid in '' | *[!0-9]* | 0* | ????????*) ;; *) pids=$pids,$pid ;; esac
  done
  set +f
  unset IFS
  [ -n "$pids" ] || return
  [ "$pids" = "$known_pids" ] || owners=$(ps -o pid=,user:32= -p "${pids#,}")
  known_pids=$pids
  print_tagged owner "$owners"
}

# Sets `rows`, `status` and `seconds`.
query_gpus() {
  rows=$(query "$fields")
  status=$?
  clock
  seconds=$(((now - started) / 100))
}

print_gpus() {
  case $rows in
  *", GPU-"*) ;;
  *"device handle"*)
    # Older drivers list no GPU once one is lost, but still answer for each of the others.
    for index in $(seq 0 15); do
      row=$(query "$fields" "$index") && echo "$row"
    done
    ;;
  esac
  printf '%s\n' "$rows"
}

probe() {
  print_host
  find_data_disk
  print_disks
  print_kernel_log # before nvidia-smi, since the log is all that tells why that hangs
  [ "$status" != 0 ] && is_smi_stuck && return 0 # if this shell's last one answered, none is

  # A driver that lacks one field refuses the whole query, so the fabric and the health have their
  # own. They run side by side, since without persistence mode a call can take half a minute.
  clock
  started=$now known_pids=''
  print_tagged fabric "$(query fabric.state,fabric.status)" &
  print_health &
  print_processes &
  query_gpus
  wait
  case $rows in *B[0-9]00*) print_fabric_report ;; esac
  print_gpus

  # Use is looked for last, so that work which began during a slow nvidia-smi is seen.
  running=$(ps -e -o args=)
  logins=$([ -n "$running" ] && {
    printf '%s\n' "$running" | grep '^sshd[^ ]*: .*[@,]pts/'
    who | grep -v -e '(tmux' -e ':S[.]'
  } | grep -c .)
  work=$(grep -lsxzF GPU_TUI_WORK=1 /proc/[0-9]*/environ | grep -c .)

  manager='' unit=''
  set -- /proc/driver/nvidia-nvswitch/devices/*
  if [ -n "$running" ] && [ -e "$1" ]; then
    manager=running
    printf '%s\n' "$running" | grep -Eq '^[^ ]*nv-fabricmanager( |$)' || manager=down
  fi
  case $manager$rows in
  down* | *[HB][0-9]0*) unit=$(timeout 3 systemctl is-active nvidia-fabricmanager) ;;
  esac
  echo "gpu-tui status=$status seconds=$seconds" \
    "logins=$logins work=$work manager=$manager unit=$unit"
}

# Only for a node whose nvidia-smi answered the last call in this shell, so that none is stuck.
probe_use() {
  print_host
  print_disks
  clock
  started=$now
  query_gpus
  print_processes
  print_gpus
  echo "gpu-tui status=$status seconds=$seconds"
}

sampled='' status=''
