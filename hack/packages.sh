#!/bin/sh
# Installs those of the named Debian packages that are missing; by default, what building and the lab need.
set -eu
[ $# -gt 0 ] || set -- gcc libc6-dev librados-dev librbd-dev mmdebstrap debian-archive-keyring ca-certificates e2fsprogs
if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian; make sure that it has the equivalents of: $*" >&2
  exit 0
fi
missing=
for package; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q ' installed$' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
echo "Installing$missing"
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
# A source that has nothing to do with these packages may be broken; the install says if that matters.
$sudo apt-get update -qq || true
# The keyring goes along because one from before trixie cannot verify the lab's images.
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing debian-archive-keyring >/dev/null
