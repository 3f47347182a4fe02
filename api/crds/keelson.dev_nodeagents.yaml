---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeagents.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: NodeAgent
    listKind: NodeAgentList
    plural: nodeagents
    singular: nodeagent
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeAgent carries the operator's requests to the agent on one node, and that agent's answers. The agent creates the
          object and writes the status, and the operator writes the spec. It has the name of its node.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeAgentSpec holds the operator's requests to the agent.
            properties:
              claimSets:
                description: ClaimSets are those that the operator has put on this
                  node, at most one for each cluster.
                items:
                  description: ClaimSet tells an agent which of the volumes on its
                    node stand in for a cluster's dataDir and for its disks.
                  properties:
                    cluster:
                      description: Cluster is the name of the StorageCluster.
                      maxLength: 40
                      type: string
                    data:
                      description: Data lists the claims for data.
                      items:
                        description: DataClaim is one of a claim set's PersistentVolumeClaims
                          for data.
                        properties:
                          index:
                            description: Index is its number within the set, from
                              0.
                            format: int32
                            type: integer
                          volume:
                            description: Volume names its PersistentVolume. It is
                              empty until the claim is bound.
                            maxLength: 253
                            type: string
                        required:
                        - index
                        type: object
                      maxItems: 100
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name starts the names of the set's PersistentVolumeClaims.
                      maxLength: 63
                      type: string
                    stateVolume:
                      description: StateVolume names the PersistentVolume with the
                        cluster's state. It is empty until its claim is bound.
                      maxLength: 253
                      type: string
                  required:
                  - cluster
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - cluster
                x-kubernetes-list-type: map
              fences:
                description: Fences are the attachments that were ended while this
                  node still had the volume open.
                items:
                  description: Fence names an attachment whose client is locked out
                    until its node has released it.
                  properties:
                    attachment:
                      description: Attachment identifies the attachment.
                      maxLength: 64
                      type: string
                    cluster:
                      description: Cluster is the name of the StorageCluster.
                      maxLength: 40
                      type: string
                  required:
                  - attachment
                  - cluster
                  type: object
                maxItems: 4096
                type: array
                x-kubernetes-list-map-keys:
                - attachment
                x-kubernetes-list-type: map
              freezes:
                description: Freezes ask the agent to hold the writes to some volumes
                  for a few seconds, while snapshots are taken.
                items:
                  description: Freeze asks the agent to flush volumes and hold their
                    writes.
                  properties:
                    flushOnly:
                      description: FlushOnly asks for the flush alone. The agent answers
                        it like any other.
                      type: boolean
                    id:
                      description: ID is new for each request.
                      maxLength: 64
                      type: string
                    thaw:
                      description: Thaw is set once the snapshots have been taken.
                      type: boolean
                    volumes:
                      description: Volumes holds the volumes' handles.
                      items:
                        maxLength: 128
                        type: string
                      maxItems: 500
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - id
                  - volumes
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              limits:
                description: Limits are those of the volumes that are attached to
                  this node and have a VolumeAttributesClass.
                items:
                  description: VolumeLimit is what a volume's VolumeAttributesClass
                    allows on one node. Reads and writes each get the whole amount.
                  properties:
                    bytesPerSecond:
                      description: BytesPerSecond is the most bandwidth. Zero means
                        no limit.
                      format: int64
                      type: integer
                    iops:
                      description: IOPS is the most operations in a second. Zero means
                        no limit.
                      format: int64
                      type: integer
                    volume:
                      description: Volume is the volume's handle.
                      maxLength: 128
                      type: string
                  required:
                  - volume
                  type: object
                maxItems: 4096
                type: array
                x-kubernetes-list-type: atomic
              setAside:
                description: |-
                  SetAside lists the state directories of daemons that must never start again. The agent renames them, and erases
                  nothing.
                items:
                  description: StateFolder is one of the directories that a cluster
                    keeps under its dataDir.
                  properties:
                    cluster:
                      description: Cluster is the name of the StorageCluster.
                      maxLength: 40
                      type: string
                    name:
                      description: Name is the name of the directory.
                      maxLength: 255
                      type: string
                  required:
                  - cluster
                  - name
                  type: object
                maxItems: 4096
                type: array
                x-kubernetes-list-type: atomic
              shareIdentity:
                description: ShareIdentity names the clusters whose identity the agent
                  must hand to the operator, each in a Secret.
                items:
                  maxLength: 40
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              stoppedPods:
                description: |-
                  StoppedPods are the UIDs of the pods in status.fullPools.blockedPods that have been deleted, and whose grace
                  period is over.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                maxItems: 4096
                type: array
                x-kubernetes-list-type: set
            type: object
          status:
            default:
              observedGeneration: 0
            description: NodeAgentStatus is what the agent has observed on its node.
            properties:
              clients:
                description: Clients says which client this node uses to mount each
                  driver's volumes.
                items:
                  description: VolumeClient is the client that a node has chosen for
                    one kind of volume.
                  properties:
                    driver:
                      description: Driver is the name of the driver whose volumes
                        the client mounts.
                      type: string
                    kind:
                      description: VolumeKind says whether a volume is a block volume
                        or a file volume.
                      type: string
                    message:
                      description: Message says why the kernel client is not used.
                      type: string
                    type:
                      description: ClientType says whether a volume's client runs
                        in the kernel or in userspace.
                      type: string
                  required:
                  - driver
                  - kind
                  - type
                  type: object
                maxItems: 32
                type: array
              clusters:
                description: Clusters has an entry for each StorageCluster that the
                  agent has looked for on its node.
                items:
                  description: ClusterReport describes what one node holds under one
                    cluster's name.
                  properties:
                    address:
                      description: Address is the node's address within the cluster's
                        publicCIDRs.
                      type: string
                    claimSet:
                      description: ClaimSet names the claim set whose state volume
                        the agent has read, in place of the node's dataDir.
                      type: string
                    deviceOwners:
                      description: |-
                        DeviceOwners are the cluster IDs in the labels of the node's disks and directories that carry this cluster's
                        name.
                      items:
                        type: string
                      maxItems: 512
                      type: array
                    directories:
                      description: Directories are the directory devices of the node's
                        StorageNode.
                      items:
                        description: Device is a disk or a directory that carries
                          a cluster's label.
                        properties:
                          claim:
                            description: Claim names the PersistentVolumeClaim whose
                              volume the device is, if any.
                            type: string
                          database:
                            description: Database is set if the device's metadata
                              is on another disk.
                            properties:
                              bytes:
                                description: Bytes is its size.
                                format: int64
                                type: integer
                              disk:
                                description: Disk is the name of its Disk object.
                                type: string
                              fastDisk:
                                description: FastDisk names the Disk that it is a
                                  slice of, or its own if it is no slice.
                                type: string
                              fastDiskPath:
                                description: FastDiskPath is a stable name of that
                                  disk, or else its path.
                                type: string
                              keyID:
                                description: KeyID identifies the key that unlocks
                                  it, if it is encrypted.
                                type: string
                              link:
                                description: Link is a stable name of it, such as
                                  one under /dev/disk/by-id.
                                type: string
                              missing:
                                description: Missing is true if the node no longer
                                  has it.
                                type: boolean
                              unneeded:
                                description: Unneeded is true if it went missing before
                                  the device had come to depend on it.
                                type: boolean
                            type: object
                          disk:
                            description: Disk is the name of the device's Disk object.
                              It is empty for a directory.
                            type: string
                          encrypted:
                            description: Encrypted is true if the device is encrypted,
                              or has been claimed to be.
                            type: boolean
                          formatted:
                            description: Formatted is false while the device holds
                              only Keelson's disk claim.
                            type: boolean
                          growth:
                            description: Growth is set if the disk has been enlarged
                              since it was formatted.
                            properties:
                              fromBytes:
                                description: FromBytes is the size at which the disk
                                  was formatted.
                                format: int64
                                type: integer
                              toBytes:
                                description: ToBytes is the disk's current size.
                                format: int64
                                type: integer
                              usableBytes:
                                description: UsableBytes is how much of the disk the
                                  storage system has taken into use.
                                format: int64
                                type: integer
                            required:
                            - fromBytes
                            - toBytes
                            - usableBytes
                            type: object
                          id:
                            description: ID is the UUID in the device's label. For
                              Ceph, it is the OSD's UUID.
                            type: string
                          keyID:
                            description: KeyID identifies the key that unlocks the
                              device, and gives nothing of it away.
                            type: string
                          link:
                            description: Link is a stable name of the disk, such as
                              one under /dev/disk/by-id. It is kept while the disk
                              is missing.
                            type: string
                          missing:
                            description: Missing is true if the node no longer has
                              the device.
                            type: boolean
                          path:
                            description: Path is the path of the disk, or of the directory
                              as the spec names it.
                            type: string
                          rotational:
                            description: Rotational is true for a spinning disk.
                            type: boolean
                          size:
                            anyOf:
                            - type: integer
                            - type: string
                            description: Size is the device's capacity.
                            allOf:
                            - anyOf:
                              - pattern: a size such as 500Mi or 2Ti
                              - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                              not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                            x-kubernetes-int-or-string: true
                          use:
                            description: |-
                              Use is what the storage system reports about the device. It is set only in a StorageNode's status, once there is
                              a report.
                            properties:
                              class:
                                description: Class is the device's class in the storage
                                  system, if that reports one.
                                type: string
                              daemon:
                                description: Daemon is the daemon that serves the
                                  device, such as osd.3.
                                type: string
                              percent:
                                description: Percent is how full the device is.
                                format: int32
                                type: integer
                              up:
                                description: Up is true if the storage system reports
                                  that daemon as up.
                                type: boolean
                            required:
                            - daemon
                            - percent
                            - up
                            type: object
                        required:
                        - id
                        - path
                        - size
                        type: object
                      maxItems: 512
                      type: array
                    error:
                      description: Error is set if the agent cannot tell what the
                        node holds, and says why.
                      type: string
                    identity:
                      description: Identity is the ID of the cluster whose identity,
                        including its keys, is stored on the node.
                      type: string
                    logins:
                      description: Logins are the storage system's users with which
                        the node has mounted the cluster's volumes.
                      items:
                        type: string
                      maxItems: 1024
                      type: array
                    mounts:
                      description: |-
                        Mounts is set only if the cluster's driver used to mount volumes without authentication, and the agent has
                        checked the node's mounts.
                      properties:
                        unauthenticated:
                          description: |-
                            Unauthenticated names the pods whose volumes were mounted without authentication, and any such volumes that have
                            no pod.
                          items:
                            type: string
                          maxItems: 1024
                          type: array
                      type: object
                    name:
                      description: Name is the name of the StorageCluster.
                      type: string
                    problems:
                      description: Problems say why a directory cannot be used as
                        the spec asks.
                      items:
                        type: string
                      maxItems: 512
                      type: array
                    state:
                      description: State names the directories under the cluster's
                        dataDir that are not empty and have not been set aside.
                      items:
                        maxLength: 255
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: set
                    uid:
                      description: |-
                        UID is the UID of the StorageCluster. It keeps a report about an earlier object of the same name from being
                        mistaken for an answer.
                      type: string
                  required:
                  - name
                  - uid
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              conditions:
                description: |-
                  Conditions describe the object's state. Ready is true when it can be used, Reconciling while Keelson is working
                  on it, and Stalled when a person must act.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              freezes:
                description: Freezes answers spec.freezes.
                items:
                  description: FreezeAnswer is the agent's answer to a Freeze.
                  properties:
                    id:
                      description: ID is that of the request.
                      maxLength: 64
                      type: string
                    message:
                      description: Message says why it has failed.
                      type: string
                    state:
                      description: FreezeState is how far a Freeze is. Thawed means
                        that the volumes stayed frozen until the operator set thaw.
                      enum:
                      - Frozen
                      - Thawed
                      - Failed
                      type: string
                  required:
                  - id
                  - state
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              fullPools:
                description: FullPools is set while writes on this node are waiting
                  for a Pool that is full.
                properties:
                  askedAt:
                    description: AskedAt is when the agent last asked for room. The
                      agent renews it for as long as it needs room.
                    format: date-time
                    type: string
                  blockedPods:
                    description: BlockedPods are the pods that have a volume whose
                      writes are waiting.
                    items:
                      description: BlockedPod is a pod whose writes are waiting for
                        a full Pool.
                      properties:
                        name:
                          description: Name is the pod's name.
                          maxLength: 253
                          type: string
                        namespace:
                          description: Namespace is the pod's namespace.
                          maxLength: 63
                          type: string
                        uid:
                          description: UID is the pod's UID.
                          type: string
                      required:
                      - name
                      - namespace
                      - uid
                      type: object
                    maxItems: 4096
                    type: array
                    x-kubernetes-list-type: atomic
                  needRoom:
                    description: NeedRoom names the Pools that must accept writes
                      for a moment before a pod can stop or a volume can be released.
                    items:
                      type: string
                    maxItems: 4096
                    type: array
                    x-kubernetes-list-type: set
                type: object
              io:
                description: IO is absent while all of the node's volumes are known
                  to be idle.
                properties:
                  time:
                    description: Time is when the I/O was measured. While any volume
                      is busy, it is renewed at least once a minute.
                    format: date-time
                    type: string
                  unmeasured:
                    description: Unmeasured holds the handles of the mounted volumes
                      whose clients do not count their I/O.
                    items:
                      maxLength: 128
                      type: string
                    maxItems: 4096
                    type: array
                    x-kubernetes-list-type: atomic
                  volumes:
                    description: Volumes are the busiest volumes. Those that are idle
                      are left out.
                    items:
                      description: VolumeIO is the I/O of one volume on one node.
                      properties:
                        readBytesPerSecond:
                          description: ReadBytesPerSecond is the read throughput.
                          format: int64
                          type: integer
                        readsPerSecond:
                          description: ReadsPerSecond is the rate of read operations.
                          format: int64
                          type: integer
                        volume:
                          description: Volume is the volume's handle.
                          maxLength: 128
                          type: string
                        writeBytesPerSecond:
                          description: WriteBytesPerSecond is the write throughput.
                          format: int64
                          type: integer
                        writesPerSecond:
                          description: WritesPerSecond is the rate of write operations.
                          format: int64
                          type: integer
                      required:
                      - volume
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - time
                type: object
              kernel:
                description: Kernel is the release of the node's kernel.
                type: string
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              released:
                description: Released lists the attachments in spec.fences that no
                  client on this node holds any more.
                items:
                  type: string
                maxItems: 4096
                type: array
                x-kubernetes-list-type: set
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
