# Turns the list of peers, with lines of "role index host ip ssh-port", into what programs read.

# A pod that replaces another waits until the list has caught up.
peers_list_this_pod() {
  local role index host ip port
  [ -e /jobmanager-peers/peers ] || return 1
  while read -r role index host ip port; do
    [ "$host $ip $port" != "$jm_host $POD_IP $DLTS_SD_SELF_SSH_PORT" ] || return 0
  done </jobmanager-peers/peers
  return 1
}

adopt_peers() {
  cat "$1" >$jm_peers.new && mv $jm_peers.new $jm_peers
  write_hosts
  $jm_replica || write_ssh_config
  if $jm_runs_command && ! $jm_replica; then write_hostfile; fi
  save_environment export_peers || return
  : >/dlts-runtime/status/PEERS
}

follow_peers() {
  local seen= first
  # The kubelet moves this link to publish a new list. It also resets /etc/hosts when a sidecar starts.
  while sleep 1 && cd -P /jobmanager-peers/..data; do
    read -r first </etc/hosts
    [ "$PWD $first" = "$seen # jobmanager" ] || adopt_peers peers
    seen=$PWD
  done
}

write_hosts() {
  local role index host ip port name text
  [ -e /dlts-runtime/hosts ] || cat /etc/hosts >/dlts-runtime/hosts
  read -r name </proc/sys/kernel/hostname
  text=$(
    echo "# jobmanager"
    while read -r role index host ip port; do echo "$ip $host"; done <$jm_peers
    cat /dlts-runtime/hosts
    echo "$POD_IP $name"
  )
  # Written over in place: it is a mount, and must not be empty even for a moment.
  printf '%s\n' "$text" 1<>/etc/hosts
  truncate -s "$(printf '%s\n' "$text" | wc -c)" /etc/hosts 2>/dev/null || printf '%s\n' "$text" >/etc/hosts
}

write_ssh_config() {
  local role index host ip port file="$jm_home/.ssh/config"
  while read -r role index host ip port; do
    printf '%s\n' "Host $host" "  HostName $ip" "  Port $port" "Host $host $ip" \
      "  IdentityFile ~/.ssh/peer-key" "  IdentitiesOnly yes" "  KexAlgorithms curve25519-sha256@libssh.org" \
      "  UserKnownHostsFile ~/.ssh/peer-hosts" "  HostKeyAlias peer" "  CheckHostIP no" \
      "  StrictHostKeyChecking yes"
  done <$jm_peers >"$file.new"
  chown "$jm_uid:$jm_gid" "$file.new" && mv "$file.new" "$file"
}

write_hostfile() {
  local role index host ip port
  while read -r role index host ip port; do
    [ "$role" != "$jm_slot_role" ] || echo "$host slots=$jm_slots"
  done <$jm_peers >/dlts-runtime/hostfile
  as_user /bin/sh -c '
    [ "$(cat /dlts-runtime/hostfile)" = "$(cat /job/hostfile 2>/dev/null)" ] ||
      { cat /dlts-runtime/hostfile >"$1" && mv -f "$1" /job/hostfile; }' sh "/job/.hostfile-$POD_NAME"
}

export_peers() {
  local role index host ip port
  while read -r role index host ip port; do
    case $role in *-*) continue ;; esac
    export "DLTS_SD_$role${index}_IP=$ip" "DLTS_SD_$role${index}_SSH_PORT=$port"
  done <$jm_peers
  jm_variables
}
