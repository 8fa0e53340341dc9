# The user's account, directories and environment.

# put_first FILE LINE: the line replaces any of the same name, and wins over any with the same number.
put_first() {
  local line kept=
  [ ! -e "$1" ] || while IFS= read -r line || [ "$line" ]; do
    [ "${line%%:*}" = "${2%%:*}" ] || kept="$kept$line
"
  done <"$1"
  printf '%s\n%s' "$2" "$kept" >"$1"
}

# The kubelet makes missing directories as root. A share that squashes root refuses the change, harmlessly.
give_to_user() {
  local directory
  for directory; do
    shift
    if [ -d "$directory" ] && [ ! -L "$directory" ] && [ -O "$directory" ]; then set -- "$@" "$directory"; fi
  done
  [ $# = 0 ] || chown -h "$jm_uid:$jm_gid" "$@" 2>/dev/null
}

add_account() {
  local login="/dlts-runtime/login/${jm_shell##*/}"
  mkdir -p /dlts-runtime/login /dlts-runtime/status /dlts-runtime/ssh/authorized /etc/profile.d &&
    put_first /etc/passwd "$jm_user:*:$jm_uid:$jm_gid::$jm_home:$login" &&
    put_first /etc/group "$jm_user:x:$jm_gid:" ||
    fail setup "cannot add the account $jm_user: the container must start as root, with a writable /etc"
  [ ! -e /etc/shadow ] || put_first /etc/shadow "$jm_user:*:19000::::::"
  [ ! -e /etc/sudoers ] || printf '\n#%s ALL=(ALL) NOPASSWD:ALL\n' "$jm_uid" >>/etc/sudoers

  # sshd clears the environment, so the account's shell is a script that brings it back.
  printf '%s\n' '#!/bin/sh' '. /dlts-runtime/env' '[ $# != 0 ] || set -- -l' 'exec "$SHELL" "$@"' >"$login"
  # Most images' /etc/profile replaces PATH.
  echo 'IFS= read -r PATH </dlts-runtime/path' >/etc/profile.d/00-jobmanager.sh
  printf %s "$jm_script" >/dlts-runtime/command.sh
  chmod 755 /dlts-runtime "$login"
  jm_new_directories give_to_user "$jm_home" "$jm_home/.ssh" /dlts-runtime/status
}

# save_environment [COMMAND...]: what the command and ssh sessions will see, with whatever COMMAND exports.
save_environment() (
  local searched="$PATH"
  export HOME="$jm_home" USER="$jm_user" LOGNAME="$jm_user" SHELL="$jm_shell" PATH
  "$@"
  unset PWD OLDPWD SHLVL _
  case $PATH in *"$searched"*) PATH=${PATH%%"$searched"*}$jm_path${PATH#*"$searched"} ;; esac
  echo "$PATH" >/dlts-runtime/path
  umask 077
  export -p >/dlts-runtime/env.new
  PATH=$searched
  chown "$jm_uid" /dlts-runtime/env.new && mv /dlts-runtime/env.new /dlts-runtime/env
)
