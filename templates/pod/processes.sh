# The copy of the output in /job/logs, and how the container ends.

copy_output() {
  local file="log-pod-$POD_NAME.txt" link=
  [ "$POD_NAME" != "$jm_lead_pod" ] || link=$file file=joblog.txt
  mkfifo -m 600 /dlts-runtime/output && chown "$jm_uid" /dlts-runtime/output ||
    fail setup "cannot make a pipe in /dlts-runtime"
  # tee carries on with the container's own log when the file cannot be written.
  (
    trap '' TERM HUP XFSZ
    become_user /bin/sh -c '
      mkdir -p /job/logs
      [ -z "$2" ] || [ -L "/job/logs/$2" ] || ln -s "$1" "/job/logs/$2"
      exec tee -a "/job/logs/$1"' sh "$file" "$link"
  ) </dlts-runtime/output &
  jm_copier=$!
  exec >/dlts-runtime/output 2>&1
}

# Sets jm_others to this container's processes, less the caller and the copier.
# With "work", also less sshd and terminals' shells, which carry a checkpointing process's output.
find_others() {
  local self ours theirs process stat pid only="${1-}"
  read -r self _ </proc/self/stat
  read -r ours </proc/self/cgroup
  jm_others=
  for process in /proc/[0-9]*; do
    { read -r stat <"$process/stat" && read -r theirs <"$process/cgroup"; } 2>/dev/null || continue
    pid=${process#/proc/}
    case $pid in "$$" | "$self" | "$jm_copier") continue ;; esac
    set -- ${stat##*) } # state, parent, group, session, terminal
    # An operator's template may share the process namespace with other containers.
    [ "$theirs" = "$ours" ] && [ "${1-Z}" != Z ] || continue
    if [ "$only" = work ]; then
      case $stat in "$pid (sshd"*) continue ;; esac
      [ "${4-}" != "$pid" ] || [ "${5-}" = 0 ] || continue
    fi
    jm_others="$jm_others $pid"
  done
  [ "$jm_others" ]
}

# Gives every process the grace period. Never exits 0, which would say that the job had finished.
stop() {
  trap '' TERM INT
  ! find_others work || kill -TERM $jm_others 2>/dev/null
  while find_others work; do nap 0.1; done
  exit 143
}

# A process's count of bytes written includes its ended children's.
wrote_much() {
  local bytes
  { read -r _ && read -r _ bytes; } <"/proc/$$/io" && [ "$bytes" -gt 32768 ]
}

# Lets the copier drain the pipe. Background processes that hold it open get a second.
finish() {
  jm_status=$?
  trap '' TERM INT
  exec >/dev/null 2>&1
  while sleep 1; do ! find_others || kill -KILL $jm_others; done &
  wait "$jm_copier"
  kill -KILL $!
  # containerd drops the output that it has yet to read when a container ends, and gives no sign of keeping up.
  ! wrote_much || sleep 1
  exit "$jm_status"
}
