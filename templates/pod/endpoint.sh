# Starts an endpoint's server if need be, and answers "ready PORT", "waiting WHY" or "failed WHY".
# Runs as root through exec, after user.sh, also in pods that DLWorkspace's manager made.

jm_kind=$1 jm_port=$2 jm_job=$3 jm_user=$4
jm_state=/dlts-runtime/endpoints/$jm_kind

answer() { printf '\n%s\n' "$*" && exit 0; }

on_host_network() { [ "${DLTS_HOST_NETWORK-}${DLWS_HOST_NETWORK-}" ]; }

find_account() {
  local name uid gid home _
  while IFS=: read -r name _ uid gid _ home _; do
    [ "$name" != "$jm_user" ] || { jm_uid=$uid jm_gid=$gid jm_home=$home && return; }
  done </etc/passwd
  return 1
}

# listeners PORT: "address inode" of each socket that listens on it.
listeners() {
  local address state inode _ suffix
  suffix=$(printf :%04X "$1")
  cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | grep "$suffix [0:]* 0A " |
    while read -r _ address _ state _ _ _ _ _ inode _; do echo "${address%:*} $inode"; done
}

# On the host's network the listener may be anyone's. Only a process's own user may see its sockets.
is_ours() {
  local list='ls -l /proc/[0-9]*/fd/'
  on_host_network || return 0
  { /bin/sh -c "$list"; as_user /bin/sh -c "$list"; } 2>/dev/null | grep -q "socket:\[$1\]"
}

# Answers if something listens on the port; jm_why says why not.
answer_if_listening() {
  jm_why="nothing listens on port $jm_port yet"
  set -- $(listeners "$jm_port")
  while [ $# != 0 ]; do
    case $1 in
      ??????7F | 00000000000000000000000001000000 | 0000000000000000FFFF0000??????7F)
        jm_why="port $jm_port listens on the loopback address only; make the server listen on 0.0.0.0" ;;
      *)
        ! is_ours "$2" || { note_served && answer "ready $jm_port"; }
        jm_why="port $jm_port of this node belongs to something outside the job" ;;
    esac
    shift 2
  done
}

is_running() { [ -e "$jm_state/pid" ] && kill -0 "$(cat "$jm_state/pid")" 2>/dev/null; }
note_served() { [ ! -e "$jm_state/pid" ] || : >"$jm_state/served"; }

# serve SCRIPT: keeps it running in the user's login shell, with the port as $1 and the job's id as $2.
serve() {
  # One that has served is started again; one that never did is reported.
  if ! is_running && [ -e "$jm_state/served" ]; then rm -rf "$jm_state"; fi
  # Behind a Service the port cannot move, and a server that the user put there will do.
  [ -e "$jm_state" ] || on_host_network || [ -z "$(listeners "$jm_port")" ] || return 0
  if mkdir -p "${jm_state%/*}" && mkdir "$jm_state" 2>/dev/null; then
    while [ "$(listeners "$jm_port")" ]; do jm_port=$((40000 + (jm_port + 1) % 10000)); done
    echo "$jm_port" >"$jm_state/port"
    become_user env HOME="$jm_home" USER="$jm_user" SHELL="$jm_shell" /bin/sh -c '
      [ ! -e /dlts-runtime/env ] || . /dlts-runtime/env
      cd && exec "$SHELL" -lc "$@"' sh "$1" "$jm_kind" "$jm_port" "$jm_job" </dev/null >"$jm_state/log" 2>&1 &
    echo $! >"$jm_state/pid"
    nap 0.3
  fi
  read -r jm_port <"$jm_state/port"
  if ! is_running; then
    jm_why=$(tail -n 1 "$jm_state/log")
    rm -rf "$jm_state"
    answer "failed ${jm_why:-the server ended without a word}"
  fi
  answer_if_listening
  answer "waiting the server is starting"
}

needs() { echo "command -v $1 >/dev/null || { echo '$1 is not in the image'; exit 127; }"; }

if ! find_account || { [ -e /jobmanager/entrypoint.sh ] && [ ! -e /dlts-runtime/status/PEERS ]; }; then
  answer "waiting the pod is still being set up"
fi
case $jm_kind in
  ssh)
    if [ -e /jobmanager/entrypoint.sh ]; then
      [ -e /dlts-runtime/ssh/sshd.pid ] ||
        answer "failed the pod has no sshd; add OpenSSH to the image, or have an operator set pods.sshImage"
      jm_port=$DLTS_SD_SELF_SSH_PORT
    else
      set -- $(grep -hs '^Port ' /usr/etc/sshd_config /etc/ssh/sshd_config)
      jm_port=${2:-22}
    fi ;;
  ipython)
    serve "$(needs jupyter)"'
      JUPYTER_TOKEN=$(cat /jobmanager/jupyter-token 2>/dev/null || od -An -N24 -tx1 /dev/urandom | tr -d " \n")
      [ "$JUPYTER_TOKEN" ] || { echo "cannot make a token"; exit 1; }
      export JUPYTER_TOKEN
      (rm -f /job/jupyter-token && umask 077 && echo "$JUPYTER_TOKEN" >/job/jupyter-token)
      for app in lab notebook server; do ! command -v "jupyter-$app" >/dev/null || break; done
      JUPYTER_PORT_RETRIES=0 exec jupyter "$app" --no-browser --ip=0.0.0.0 --port="$1"' ;;
  tensorboard)
    serve "$(needs tensorboard)"'
      mkdir -p "tensorboard/$2/logs"
      exec tensorboard --logdir="$HOME/tensorboard/$2/logs" --host=0.0.0.0 --port="$1"' ;;
  theia)
    serve "$(needs theia)"'
      exec theia start "$HOME" --hostname=0.0.0.0 --port="$1"' ;;
esac
answer_if_listening
answer "waiting $jm_why"
