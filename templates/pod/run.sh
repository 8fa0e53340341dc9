# The user's side of the entrypoint: meets the peers, then runs the role's shell blocks.

. /dlts-runtime/env
. /jobmanager/common.sh
jm_started=$1
cd "$HOME" 2>/dev/null || fail setup "$jm_user cannot enter the home directory $HOME"

# For templates: the user's `cmd`; any program as the user's login shell finds it; and doing nothing.
run_command() { jm_env PATH="$jm_path" $jm_setsid "$SHELL" -l /dlts-runtime/command.sh "$@"; }
login() { "$SHELL" -lc 'exec "$@"' "$SHELL" "$@"; }
idle() { while :; do sleep 86400; done; }

# on_hosts COMMAND: runs it on each of jm_hosts, and leaves there those where it failed.
on_hosts() {
  local host started=0
  jm_hosts=$(
    for host in $jm_hosts; do
      ssh -n -o BatchMode=yes -o ConnectTimeout=5 -o ServerAliveInterval=5 "$host" "$1" >/dev/null 2>&1 ||
        printf '%s ' "$host" &
      started=$((started + 1))
      [ $((started % 64)) != 0 ] || wait
    done
    wait
  )
  jm_obstacle="no answer over ssh from ${jm_hosts% }"
  [ -z "$jm_hosts" ]
}

# other_hosts [ROLES]
other_hosts() {
  local role index host rest
  while read -r role index host rest; do
    case " ${1-$role} " in *" $role "*) [ "$host" = "$jm_host" ] || echo "$host" ;; esac
  done <$jm_peers
}

# One pod calls the roll and then releases the rest. If all called all, a gang would make a square number of
# connections, and a pod with a short command could be gone before the last had reached it.
meet_peers() {
  if [ "$jm_host" = "$jm_lead_host" ]; then
    jm_hosts=$(other_hosts)
    wait_for peer-unreachable on_hosts 'test -e /dlts-runtime/status/PEERS'
    jm_hosts=$(other_hosts "$jm_command_roles")
    # No failure is final: a released pod may end before it has answered.
    on_hosts ': >/dlts-runtime/status/GO' || on_hosts ': >/dlts-runtime/status/GO'
  elif $jm_runs_command; then
    # A little longer than the pod that can name the culprit.
    jm_patience=$((jm_patience + jm_patience / 100 + 2))
    jm_obstacle="$jm_lead_host has not yet reached every pod"
    wait_for peer-unreachable test -e /dlts-runtime/status/GO
  fi
}

if $jm_gang && has_ssh && [ -z "${jm_joins_late-}" ]; then meet_peers; fi
jm_prelude || fail setup "the prelude of role $DLTS_ROLE_NAME ended with status $?"
jm_obstacle="the start-up check of role $DLTS_ROLE_NAME does not pass"
wait_for setup jm_check
: >/dlts-runtime/status/READY
jm_command
