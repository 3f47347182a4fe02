#!/bin/sh
# The main job, on a lab that has Keelson installed: from blank disks to a file that another node reads.
set -eu
cd "$(dirname "$0")/.."
KUBECONFIG=$(bin/keelson-lab kubeconfig)
export KUBECONFIG
kubectl() { bin/keelson-lab kubectl "$@"; }
step() { printf '\n== %s\n' "$*"; }

# await OBJECT FIELD VALUE NOTE waits until a field has a value, and prints the note whenever it changes.
await() {
  began=$(date +%s) said=
  while :; do
    state=$(kubectl get "$1" -o "jsonpath={$2}|{$4}")
    [ "${state%%|*}" != "$3" ] || break
    if [ "${state#*|}" != "$said" ]; then
      said=${state#*|}
      printf '%4ss  %.150s\n' $(($(date +%s) - began)) "$said"
    fi
    if [ "${state%%|*}" = Failed ] || [ $(($(date +%s) - began)) -gt 300 ]; then
      echo "$1 has not become $3:" >&2
      kubectl describe "$1" >&2
      exit 1
    fi
    sleep 1
  done
  printf '%4ss  done\n' $(($(date +%s) - began))
}
ready='.status.conditions[?(@.type=="Ready")]'

step "The nodes' disks"
bin/keelson disks

step "Making a Ceph cluster and a pool: examples/quickstart.yaml"
kubectl apply -f examples/quickstart.yaml
await storagecluster/main "$ready.status" True "$ready.message"
await pool/fast "$ready.status" True "$ready.message"

step "Writing a file on node1: examples/writer.yaml"
kubectl apply -f examples/writer.yaml
await pod/writer .status.phase Succeeded .status.phase
written=$(kubectl logs writer)
echo "$written"

step "Reading it on node2: examples/reader.yaml"
kubectl apply -f examples/reader.yaml
await pod/reader .status.phase Succeeded .status.phase
read=$(kubectl logs reader)
echo "$read"
if [ -z "$read" ] || [ "$read" != "$written" ]; then
  echo "The checksums differ." >&2
  exit 1
fi
echo "The checksums match."

step "keelson status"
bin/keelson status

cat <<END

Try next:
  export KUBECONFIG=$KUBECONFIG
  bin/keelson ceph main -- osd tree                               ask Ceph itself
  sudo bin/keelson-lab kubectl apply -f examples/filesystem.yaml  add shared files
  sudo bin/keelson-lab node off node3                             cut a node's power, then see bin/keelson status
  sudo bin/keelson-lab node on node3                              and watch it heal
  sudo bin/keelson-lab down                                       remove it all
END
