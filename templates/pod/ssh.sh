# sshd, and the user's ~/.ssh, which is a volume of this pod alone.

jm_bundle=/dlts-runtime/ssh-bundle

start_sshd() {
  local sshd program listen=0.0.0.0 log=/dlts-runtime/ssh/sshd.log
  install_keys
  for program in "$jm_bundle"/bin/*; do
    [ ! -e "$program" ] || command -v "${program##*/}" >/dev/null ||
      { mkdir -p /usr/bin && ln -s "$program" /usr/bin/; }
  done
  sshd=$(command -v sshd || echo $jm_bundle/sbin/sshd)
  [ -x "$sshd" ] || return 0

  # One address only: sshd is content if any of several is free.
  case $POD_IP in *:*) listen=:: ;; esac
  printf '%s\n' "Port $DLTS_SD_SELF_SSH_PORT" "ListenAddress $listen" >/dlts-runtime/ssh/sshd_config
  case $sshd in "$jm_bundle"/*) program=$jm_bundle/sshd_config ;; *) program=/dev/null ;; esac
  cat /jobmanager/sshd_config "$program" >>/dlts-runtime/ssh/sshd_config
  mkdir -p /run/sshd /var/empty
  [ "$jm_user" = sshd ] || echo 'sshd:*:65533:65533::/run/sshd:/bin/false' >>/etc/passwd
  "$sshd" -D -e -f /dlts-runtime/ssh/sshd_config >$log 2>&1 &
  until has_ssh || ! kill -0 $! 2>/dev/null; do nap 0.01; done
  ! has_ssh || return 0

  case $(cat $log) in
    *"Address already in use"* | *"Address in use"*)
      fail port-taken "port $DLTS_SD_SELF_SSH_PORT is in use on this node" ;;
  esac
  ! $jm_gang || fail setup "sshd did not start: $(tail -n 1 $log)"
  say "sshd did not start: $(tail -n 1 $log)"
}

install_keys() (
  cat /jobmanager/authorized_keys >"/dlts-runtime/ssh/authorized/$jm_user"
  umask 077
  cat /jobmanager/host-key >/dlts-runtime/ssh/host-key
  cd "$jm_home/.ssh" || exit
  cp -L /jobmanager/peer-key /jobmanager/peer-hosts /jobmanager/authorized_keys .
  [ ! -s /jobmanager/id_rsa ] || cp -L /jobmanager/id_rsa /jobmanager/id_rsa.pub .
  : >config
  chmod go= . ./*
  chown "$jm_uid:$jm_gid" ./*
)
