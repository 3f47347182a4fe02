# Builds the image that the operator and the agent run, for the architecture of the builder:
#
#   podman build --build-arg VERSION=0.1.0 --tag registry.example.com/storage/keelson:0.1.0 .
#
# The base is Debian testing, because the libraries in Debian 13 do not know the type of key that Ceph 20 uses.
ARG BASE=debian:forky-slim

FROM $BASE AS build
ARG VERSION=dev
RUN apt-get update && apt-get install --yes --no-install-recommends \
    ca-certificates curl unzip make gcc libc6-dev librados-dev librbd-dev
WORKDIR /source
COPY . .
RUN make programs VERSION="$VERSION"

FROM $BASE
# Debian builds ceph-fuse only for amd64.
RUN apt-get update && apt-get install --yes --no-install-recommends \
    librados2 librbd1 glusterfs-client e2fsprogs xfsprogs mount util-linux kmod rsync restic ca-certificates \
    $([ "$(dpkg --print-architecture)" != amd64 ] || echo ceph-fuse) \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/bin/keelsond /source/bin/keelson-helper /usr/local/bin/
ENTRYPOINT ["keelsond"]
