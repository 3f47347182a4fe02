#!/bin/sh
# Runs a command as root. Under systemd on cgroup v2, a login session lacks controllers that the lab's
# kubelets need, so the command gets a scope of its own.
set -eu
if [ -e /sys/fs/cgroup/cgroup.controllers ] && [ -d /run/systemd/system ]; then
  set -- systemd-run --quiet --scope -p Delegate=yes "$@"
fi
[ "$(id -u)" != 0 ] || exec "$@"
exec sudo --preserve-env env "PATH=$PATH:/usr/sbin:/sbin" "$@"
