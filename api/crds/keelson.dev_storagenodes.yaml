---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: storagenodes.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: StorageNode
    listKind: StorageNodeList
    plural: storagenodes
    singular: storagenode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drainable")].status
      name: Drainable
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
        description: StorageNode shows the daemons and devices that one StorageCluster
          has on one node. The operator creates it.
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
            description: StorageNodeSpec holds what the operator wants of one node.
            properties:
              cluster:
                description: Cluster is the name of the StorageCluster.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: cluster cannot change
                  rule: self == oldSelf
              clusterID:
                description: ClusterID is the cluster's ID, with which the node's
                  devices are labelled.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: clusterID cannot change
                  rule: self == oldSelf
              directories:
                description: Directories are the directories that the cluster's spec
                  asks for on this node.
                items:
                  description: Directory is a directory in a node's own filesystem
                    that is used as a device.
                  properties:
                    path:
                      description: Path is the directory's path on the node. It is
                        created if it does not exist.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path such as /srv/data, whose
                          parts are letters, digits, -, _ and dots and do not start
                          with a dot
                        rule: self.matches('^(/[-_a-zA-Z0-9][-_.a-zA-Z0-9]*)+$')
                    size:
                      anyOf:
                      - type: integer
                      - type: string
                      description: |-
                        Size is how much space to use. The driver ceph reserves it at once. The other drivers check that it is free, and
                        create no volume that is larger.
                      allOf:
                      - anyOf:
                        - pattern: a size such as 500Mi or 2Ti
                        - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                        not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be 0 or a size of at least 1Ki, such as 500Mi
                          or 2Ti (units have no B, and 500m is half a byte)
                        rule: 'type(self) in [int] ? self == 0 || self >= 1024 : self.endsWith(''m'')
                          || self.endsWith(''u'') || self.endsWith(''n'') ? size(self)
                          > 7 : self.endsWith(''B'') || self.endsWith(''b'') || self.endsWith(''K'')
                          || self.endsWith(''g'') || self.endsWith(''t'') ? false
                          : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                          || self.endsWith(''k'') || self.endsWith(''M'') || self.endsWith(''G'')
                          || self.endsWith(''T'') || self.endsWith(''P'') || self.endsWith(''E'')'
                  required:
                  - path
                  - size
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              eraseState:
                description: EraseState asks the agent to remove everything that the
                  cluster keeps under its dataDir.
                type: boolean
              node:
                description: Node is the name of the node.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: node cannot change
                  rule: self == oldSelf
              removed:
                description: Removed lists the devices that still carry the cluster's
                  label, but are no longer part of the cluster.
                items:
                  description: RemovedDevice is a device that has been removed from
                    its cluster.
                  properties:
                    directory:
                      description: Directory is the device's path, if it is a directory.
                      maxLength: 256
                      type: string
                    erase:
                      description: Erase asks the agent to remove the directory's
                        contents.
                      type: boolean
                    id:
                      description: ID is the UUID in the device's label.
                      maxLength: 64
                      type: string
                  required:
                  - id
                  type: object
                maxItems: 512
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
            required:
            - cluster
            - clusterID
            - node
            type: object
          status:
            default:
              observedGeneration: 0
            description: StorageNodeStatus is the observed state of the cluster's
              daemons and devices on the node.
            properties:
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
              daemons:
                description: Daemons lists the cluster's daemons on this node.
                items:
                  description: DaemonStatus is the state of one daemon.
                  properties:
                    id:
                      description: ID identifies the daemon among those of its type.
                      type: string
                    running:
                      description: |-
                        Running is true if the daemon's pod is ready on a node that is up, and the storage system does not report the
                        daemon as down.
                      type: boolean
                    type:
                      description: Type is the type of the daemon, such as osd.
                      type: string
                  required:
                  - id
                  - running
                  - type
                  type: object
                maxItems: 512
                type: array
              devices:
                description: |-
                  Devices lists every disk and directory that the cluster has had on this node. A device that disappears stays in
                  the list, and is marked as missing.
                items:
                  description: Device is a disk or a directory that carries a cluster's
                    label.
                  properties:
                    claim:
                      description: Claim names the PersistentVolumeClaim whose volume
                        the device is, if any.
                      type: string
                    database:
                      description: Database is set if the device's metadata is on
                        another disk.
                      properties:
                        bytes:
                          description: Bytes is its size.
                          format: int64
                          type: integer
                        disk:
                          description: Disk is the name of its Disk object.
                          type: string
                        fastDisk:
                          description: FastDisk names the Disk that it is a slice
                            of, or its own if it is no slice.
                          type: string
                        fastDiskPath:
                          description: FastDiskPath is a stable name of that disk,
                            or else its path.
                          type: string
                        keyID:
                          description: KeyID identifies the key that unlocks it, if
                            it is encrypted.
                          type: string
                        link:
                          description: Link is a stable name of it, such as one under
                            /dev/disk/by-id.
                          type: string
                        missing:
                          description: Missing is true if the node no longer has it.
                          type: boolean
                        unneeded:
                          description: Unneeded is true if it went missing before
                            the device had come to depend on it.
                          type: boolean
                      type: object
                    disk:
                      description: Disk is the name of the device's Disk object. It
                        is empty for a directory.
                      type: string
                    encrypted:
                      description: Encrypted is true if the device is encrypted, or
                        has been claimed to be.
                      type: boolean
                    formatted:
                      description: Formatted is false while the device holds only
                        Keelson's disk claim.
                      type: boolean
                    growth:
                      description: Growth is set if the disk has been enlarged since
                        it was formatted.
                      properties:
                        fromBytes:
                          description: FromBytes is the size at which the disk was
                            formatted.
                          format: int64
                          type: integer
                        toBytes:
                          description: ToBytes is the disk's current size.
                          format: int64
                          type: integer
                        usableBytes:
                          description: UsableBytes is how much of the disk the storage
                            system has taken into use.
                          format: int64
                          type: integer
                      required:
                      - fromBytes
                      - toBytes
                      - usableBytes
                      type: object
                    id:
                      description: ID is the UUID in the device's label. For Ceph,
                        it is the OSD's UUID.
                      type: string
                    keyID:
                      description: KeyID identifies the key that unlocks the device,
                        and gives nothing of it away.
                      type: string
                    link:
                      description: Link is a stable name of the disk, such as one
                        under /dev/disk/by-id. It is kept while the disk is missing.
                      type: string
                    missing:
                      description: Missing is true if the node no longer has the device.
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
                          description: Daemon is the daemon that serves the device,
                            such as osd.3.
                          type: string
                        percent:
                          description: Percent is how full the device is.
                          format: int32
                          type: integer
                        up:
                          description: Up is true if the storage system reports that
                            daemon as up.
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
              joined:
                description: Joined is true once the storage system has accepted all
                  of the node's daemons.
                type: boolean
              observedCluster:
                description: ObservedCluster identifies the version of the cluster's
                  spec and state that the conditions describe.
                type: string
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
