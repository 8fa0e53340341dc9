# What the entrypoint, the user's side of it and the templates' shell blocks share.
# Variables are local or start with jm_, so that none overwrites one of the user's.

. "/jobmanager/role-$DLTS_ROLE_NAME.sh"
. /jobmanager/user.sh
case $jm_host in *{index}*) jm_host=${jm_host%%\{*}$DLTS_ROLE_IDX${jm_host#*\}} ;; esac
jm_peers=/dlts-runtime/peers

say() { printf 'jobmanager: %s\n' "$*"; }

# fail CAUSE SENTENCE: the daemon reads the cause from the termination log.
fail() {
  say "$1: $2" >/dev/termination-log
  say "$1: $2"
  exit 1
}

has_ssh() { [ -e /dlts-runtime/ssh/sshd.pid ]; }

read_clock() { IFS=. read -r jm_now _ </proc/uptime; }

# wait_for CAUSE COMMAND...: repeats COMMAND until it succeeds. It may set jm_obstacle to say what is missing.
wait_for() {
  local cause="$1" began report
  shift
  read_clock
  began=$jm_now report=$((jm_now + 10))
  until "$@"; do
    read_clock
    [ $((jm_now - jm_started)) -lt "$jm_patience" ] || fail "$cause" "after $jm_patience s, $jm_obstacle"
    if [ "$jm_now" -ge "$report" ]; then
      say "waiting: $jm_obstacle"
      report=$((jm_now + 60))
    fi
    if [ $((jm_now - began)) -lt 30 ]; then nap 0.1; else nap 0.5; fi
  done
}

# On the host's network each pod has its own ssh port, and so its own port 20000 below that.
framework_port() {
  if [ "${DLTS_HOST_NETWORK-}" ]; then jm_port=$(($1 - 20000)); else jm_port=$2; fi
}

# port_of HOST USUAL_PORT: where a framework listens in that pod.
port_of() {
  local role index host ip port
  while read -r role index host ip port; do
    [ "$host" != "$1" ] || { framework_port "$port" "$2" && echo "$jm_port"; }
  done <$jm_peers
}

# addresses ROLE USUAL_PORT [QUOTE]: ip:port,ip:port,...
addresses() {
  local role index host ip port comma=
  while read -r role index host ip port; do
    [ "$role" = "$1" ] || continue
    framework_port "$port" "$2"
    case $ip in *:*) ip="[$ip]" ;; esac
    printf %s "$comma${3-}$ip:$jm_port${3-}"
    comma=,
  done <$jm_peers
}
