apiVersion: v1
kind: ServiceAccount
metadata: {name: keelson-operator, namespace: keelson-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: keelson-agent, namespace: keelson-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: keelson-operator}
rules:
  # What users write: the operator patches only finalizers and status.
  - apiGroups: [keelson.dev]
    resources: [storageclusters, pools, filesystems, objectstores, buckets, bucketaccesses, backuptargets, backuppolicies, peers, mirrors]
    verbs: [get, list, watch, patch]
  # It also makes the Backups of a schedule, and makes and revokes a Peer's ClientKeys.
  - apiGroups: [keelson.dev]
    resources: [backups, clientkeys]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [keelson.dev]
    resources: [storagenodes, deletedvolumes]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [keelson.dev]
    resources: [disks, nodeagents]
    verbs: [get, list, watch, update]
  - apiGroups: [keelson.dev]
    resources: [storageclusters/status, storagenodes/status, pools/status, filesystems/status, clientkeys/status, deletedvolumes/status,
      objectstores/status, buckets/status, bucketaccesses/status, backuptargets/status, backuppolicies/status, backups/status,
      peers/status, mirrors/status]
    verbs: [patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - backuppolicies.keelson.dev
      - backups.keelson.dev
      - backuptargets.keelson.dev
      - bucketaccesses.keelson.dev
      - buckets.keelson.dev
      - clientkeys.keelson.dev
      - deletedvolumes.keelson.dev
      - disks.keelson.dev
      - filesystems.keelson.dev
      - mirrors.keelson.dev
      - nodeagents.keelson.dev
      - objectstores.keelson.dev
      - peers.keelson.dev
      - pools.keelson.dev
      - storageclusters.keelson.dev
      - storagenodes.keelson.dev
    verbs: [get, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - volumegroupsnapshotclasses.groupsnapshot.storage.k8s.io
      - volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io
      - volumegroupsnapshots.groupsnapshot.storage.k8s.io
      - volumesnapshotclasses.snapshot.storage.k8s.io
      - volumesnapshotcontents.snapshot.storage.k8s.io
      - volumesnapshots.snapshot.storage.k8s.io
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # To notice a dead node by its Lease, and to see whether the cluster has a snapshot controller of its own.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  # To move pods off a dead node. The policy keelson-failover narrows these writes.
  - apiGroups: [""]
    resources: [nodes, nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  # A Bucket's or a ClientKey's Secret may be in any namespace, and RBAC cannot select by label. The
  # policy keelson-operator keeps the operator from writing any Secret but its own.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # The CSI controllers.
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattributesclasses]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshotclasses]
    verbs: [list, watch, create, delete]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshotcontents]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshots]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshots/status, volumegroupsnapshotcontents/status]
    verbs: [update, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots/status, volumesnapshotcontents/status]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: keelson-operator, namespace: keelson-system}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, delete]
  # To change a daemon's toleration of a cordon without restarting it.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, update]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  # To copy a volume in a Job that runs the agent's image, and to read its progress.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [keelson-agent]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: keelson-agent}
rules:
  # The policy keelson-agent keeps each agent to its own node's objects.
  - apiGroups: [keelson.dev]
    resources: [disks]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [keelson.dev]
    resources: [nodeagents]
    verbs: [list, watch, create]
  - apiGroups: [keelson.dev]
    resources: [disks/status, nodeagents/status]
    verbs: [patch]
  - apiGroups: [keelson.dev]
    resources: [storageclusters, storagenodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: keelson-agent, namespace: keelson-system}
rules:
  # To hand a cluster's identity to the operator. An agent can read no Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # To close its node's budget when the operator stops confirming a drain. The policy keelson-agent-budget allows no more.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: keelson-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keelson-operator}
subjects: [{kind: ServiceAccount, name: keelson-operator, namespace: keelson-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: keelson-operator, namespace: keelson-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: keelson-operator}
subjects: [{kind: ServiceAccount, name: keelson-operator, namespace: keelson-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: keelson-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keelson-agent}
subjects: [{kind: ServiceAccount, name: keelson-agent, namespace: keelson-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: keelson-agent, namespace: keelson-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: keelson-agent}
subjects: [{kind: ServiceAccount, name: keelson-agent, namespace: keelson-system}]
---
# Whoever may make claims in a namespace may make Buckets, Backups and Mirrors there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-buckets-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - apiGroups: [keelson.dev]
    resources: [buckets, bucketaccesses, backuppolicies, backups, mirrors]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-buckets-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - apiGroups: [keelson.dev]
    resources: [buckets, bucketaccesses, backuppolicies, backups, mirrors]
    verbs: [get, list, watch]
