# Boots one real node, in three stages that each end by entering more namespaces. kubelets.py sets the variables.
set -euo pipefail
SELF=$0
CGROUPS=/sys/fs/cgroup

pass_controllers_on() { sed 's/[^ ]\+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"; }

# A kubelet deletes the cgroups that it does not know, so each node gets a subtree and sees nothing else.
join_cgroups() {
  [ ! -e $CGROUPS/cgroup.controllers ] || pass_controllers_on $CGROUPS
  while read -r cgroup; do
    [ ! -d "$cgroup" ] || find "$cgroup" -depth -type d -delete
    mkdir -p "$cgroup"
    if [[ $cgroup == $CGROUPS/cpuset/* ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$cgroup/../$file" >"$cgroup/$file"; done
    fi
    echo $$ >"$cgroup/cgroup.procs"
  done <"$NODE_DIRECTORY/cgroups"
  exec unshare --cgroup --mount --uts bash "$SELF" mount_filesystems
}

mount_filesystems() {
  mount -t tmpfs tmpfs /run
  for path in /var/lib /var/log; do
    mkdir -p "$NODE_DIRECTORY$path"
    mount --bind "$NODE_DIRECTORY$path" $path
  done

  if [ -e $CGROUPS/cgroup.controllers ]; then
    mount -t sysfs sysfs /sys
    mount -t cgroup2 cgroup2 $CGROUPS
    mkdir $CGROUPS/init
    echo $$ >$CGROUPS/init/cgroup.procs
    pass_controllers_on $CGROUPS
  else
    mount -t sysfs sysfs /sys
    mount -t tmpfs tmpfs $CGROUPS
    for hierarchy in $(cut -d/ -f5 "$NODE_DIRECTORY/cgroups"); do
      mkdir "$CGROUPS/$hierarchy"
      mount -t cgroup -o "${hierarchy/systemd/none,name=systemd}" cgroup "$CGROUPS/$hierarchy"
    done
  fi

  # The kubelet counts these directories to learn how many CPUs it has. Containers see the true ones.
  mount -t tmpfs tmpfs /sys/devices/system
  mkdir -p $(seq -f /sys/devices/system/cpu/cpu%g 0 $((NODE_CPUS - 1)))
  echo "0-$((NODE_CPUS - 1))" >/sys/devices/system/cpu/online

  exec unshare --pid --fork --kill-child --mount-proc bash "$SELF" serve
}

# This is the node's pid 1: when it ends, so does every container.
serve() {
  hostname "${NODE_DIRECTORY##*/}"
  mount --make-rshared /
  echo 1 >/proc/sys/net/ipv4/ip_forward

  # The kubelet overwrites these settings of the whole machine, so it gets copies.
  for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
    cat "/proc/sys/$setting" >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
  done

  # A kubelet that restarts to find this directory empty sets the node's GPUs to zero.
  mkdir -p /var/lib/kubelet/device-plugins
  touch /var/lib/kubelet/device-plugins/keep

  containerd --config "$NODE_DIRECTORY/containerd.toml" &>>/var/log/containerd.log &
  timeout 60 sh -c 'until ctr version >/dev/null 2>&1; do sleep 0.1; done'
  kube-proxy --kubeconfig="$KUBECONFIG" --cluster-cidr="$POD_RANGE" --proxy-mode=iptables --oom-score-adj=0 \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 \
    &>>/var/log/kube-proxy.log &
  kubelet --kubeconfig="$KUBECONFIG" --config="$NODE_DIRECTORY/kubelet.json" --node-ip="$NODE_ADDRESS" \
    --node-labels=worker=active --housekeeping-interval=60s &
  wait $!
}

"$1"
