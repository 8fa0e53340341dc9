#!/bin/sh
# Builds /opt/ssh-bundle: OpenSSH with all its libraries, which runs in any Linux image of this architecture.
# Run it on Debian, as root, with openssh-server, openssh-client and patchelf installed.
# An image that holds the result and a `cp` can be the config's `pods.sshImage`.
set -eu

bundle=/opt/ssh-bundle
# Where a pod's init container puts it.
in_pod=/dlts-runtime/ssh-bundle

# add PROGRAM DIRECTORY
add() {
  copy=$bundle/$2/${1##*/}
  install -D "$1" "$copy"
  ldd "$1" | grep -o '/[^ ]*' | xargs install -D -t $bundle/lib
  loader=$(patchelf --print-interpreter "$1")
  # An RPATH, unlike a RUNPATH, covers the libraries' own libraries and wins over the job's LD_LIBRARY_PATH.
  patchelf --force-rpath --set-rpath $in_pod/lib "$copy"
  patchelf --set-interpreter "$in_pod/lib/${loader##*/}" "$copy"
}

rm -rf $bundle
for client in ssh scp sftp; do add /usr/bin/$client bin; done
add /usr/sbin/sshd sbin

# Since OpenSSH 9.8, sshd is several programs.
: >$bundle/sshd_config
for part in session:SshdSessionPath auth:SshdAuthPath; do
  if [ -e "/usr/lib/openssh/sshd-${part%:*}" ]; then
    add "/usr/lib/openssh/sshd-${part%:*}" sbin
    echo "${part#*:} $in_pod/sbin/sshd-${part%:*}" >>$bundle/sshd_config
  fi
done
chmod -R a+rX $bundle
