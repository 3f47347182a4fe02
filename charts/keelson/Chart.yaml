apiVersion: v2
name: keelson
description: Turns the disks of a Kubernetes cluster into block, file and S3 storage
type: application
# make dist sets both.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.30.0-0"
keywords: [storage, ceph, csi]
