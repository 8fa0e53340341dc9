# Running things as the job's user. Needs jm_user, jm_uid and jm_gid.

jm_path=$PATH
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
jm_shell=$(command -v bash || echo /bin/sh)
# A session of its own keeps a command's `kill 0` from reaching its caller.
jm_setsid=$(command -v setsid)

# become_user COMMAND...: replaces this shell.
become_user() {
  # A shell starts its background commands deaf to these signals, and few shells can undo that.
  ! env --default-signal=INT true 2>/dev/null || set -- env --default-signal=INT,QUIT "$@"
  set -- $jm_setsid "$@"
  if setpriv --reuid=0 true 2>/dev/null; then
    exec setpriv --reuid="$jm_uid" --regid="$jm_gid" --clear-groups "$@"
  elif chroot --userspec=0:0 / true 2>/dev/null; then
    exec chroot --userspec="$jm_uid:$jm_gid" --groups="$jm_gid" / "$@"
  fi
  # Last, since only BusyBox's su gets out of the way; the others kill the command soon after a SIGTERM.
  exec su -p -s /bin/sh -c 'exec "$@"' -- "$jm_user" sh "$@"
}

as_user() (become_user "$@")

nap() { sleep "$1" 2>/dev/null || sleep 1; }
