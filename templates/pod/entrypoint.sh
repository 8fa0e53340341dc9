# The container's first process, as root: sets the pod up, runs run.sh as the user, and ends as that ends.
# docs/inside-a-pod.md describes it.

trap 'exit 143' TERM INT
. /jobmanager/common.sh
. /jobmanager/account.sh
. /jobmanager/processes.sh
. /jobmanager/ssh.sh
. /jobmanager/peers.sh
read_clock
jm_started=$jm_now

# A replica's container is restarted with its volumes as it left them.
rm -rf /dlts-runtime/status /dlts-runtime/output /dlts-runtime/env
add_account
copy_output
trap finish EXIT
trap stop TERM INT

save_environment
$jm_replica || start_sshd
if $jm_gang; then
  jm_obstacle="the job's other pods have not all started"
  wait_for peer-unreachable peers_list_this_pod
  adopt_peers /jobmanager-peers/peers || exit
  follow_peers >/dev/null 2>&1 &
else
  echo "$DLTS_ROLE_NAME 0 $jm_host $POD_IP $DLTS_SD_SELF_SSH_PORT" >/dlts-runtime/alone
  adopt_peers /dlts-runtime/alone || exit
fi

become_user /bin/sh /jobmanager/run.sh "$jm_started" &
wait $!
