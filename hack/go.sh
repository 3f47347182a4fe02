#!/bin/sh
# Runs a Go that is new enough for go.mod. Go from 1.21 on fetches one by itself; where there is none,
# or an older one, a toolchain is taken from the module proxy.
set -eu
want=1.26.8
export GOTOOLCHAIN=auto
for go in go /usr/local/go/bin/go; do
  case $("$go" version 2>/dev/null) in *" go1.2"[1-9]* | *" go1."[3-9][0-9]*) exec "$go" "$@" ;; esac
done

case $(uname -m) in
  x86_64) arch=amd64 ;;
  aarch64) arch=arm64 ;;
  *) echo "Install Go $want or later: there is no download for $(uname -m) here." >&2; exit 1 ;;
esac
name=v0.0.1-go$want.linux-$arch
dir=${XDG_CACHE_HOME:-$HOME/.cache}/keelson/go
root=$dir/golang.org/toolchain@$name
if [ ! -x "$root/bin/go" ]; then
  echo "Fetching Go $want" >&2
  "$(dirname "$0")/packages.sh" curl unzip >&2
  proxy=${GOPROXY:-https://proxy.golang.org}
  mkdir -p "$dir"
  curl -fsSL -o "$dir/go.zip" "${proxy%%[,|]*}/golang.org/toolchain/@v/$name.zip"
  unzip -qo "$dir/go.zip" -d "$dir"
  rm "$dir/go.zip"
  # A module's archive can hold neither a second go.mod nor a mode.
  find "$root" -name _go.mod -execdir cp _go.mod go.mod ';'
  chmod -R +x "$root/pkg/tool" "$root/bin"
fi
PATH=$root/bin:$PATH exec go "$@"
