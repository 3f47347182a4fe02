---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: disks.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: Disk
    listKind: DiskList
    plural: disks
    singular: disk
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.node
      name: Node
      type: string
    - jsonPath: .status.path
      name: Path
      type: string
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.owner.cluster
      name: Cluster
      type: string
    - jsonPath: .status.model
      name: Model
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Disk represents a block device on a node. The node's agent creates
          it.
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
            description: DiskSpec holds requests to the agent on the disk's node.
            properties:
              claim:
                description: |-
                  Claim asks the agent to claim this blank disk for a cluster. The operator sets it, and removes it once the disk
                  is no longer Available.
                properties:
                  cluster:
                    description: Cluster is the name of the StorageCluster.
                    maxLength: 40
                    type: string
                  clusterID:
                    description: ClusterID is the cluster's ID, which the agent writes
                      to the disk.
                    maxLength: 64
                    type: string
                  deviceID:
                    description: DeviceID, with the role Database, is the ID of the
                      device whose database the disk is to hold.
                    maxLength: 64
                    type: string
                  encrypted:
                    description: Encrypted says that the disk must be encrypted before
                      it gets any data.
                    type: boolean
                  role:
                    description: Role is what the disk is claimed for. It is empty
                      for data.
                    enum:
                    - Database
                    - Log
                    - Slices
                    type: string
                  sliceBytes:
                    description: SliceBytes, with the role Slices, is the size of
                      each slice.
                    format: int64
                    type: integer
                required:
                - cluster
                - clusterID
                type: object
              wipe:
                description: |-
                  Wipe asks the agent to make the disk blank. It does nothing unless it equals status.fingerprint. The agent
                  removes it after the wipe.
                maxLength: 64
                type: string
              wipeAll:
                description: WipeAll makes that wipe overwrite the whole disk, which
                  can take hours. The agent removes it after the wipe.
                type: boolean
            type: object
          status:
            default:
              observedGeneration: 0
            description: DiskStatus is what the agent has observed about the device.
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
              fingerprint:
                description: Fingerprint identifies the disk's contents, for use in
                  spec.wipe. It is set only if the disk could be wiped.
                type: string
              links:
                description: Links are the symbolic links to the device, such as those
                  in /dev/disk/by-id.
                items:
                  type: string
                maxItems: 64
                type: array
              mapping:
                description: Mapping is set for a device of device-mapper's, such
                  as a logical volume.
                properties:
                  builtOn:
                    description: BuiltOn names the Disks directly beneath it.
                    items:
                      type: string
                    type: array
                  name:
                    description: Name is its name in /dev/mapper.
                    type: string
                  uuid:
                    description: UUID starts with what has made it, such as LVM or
                      CRYPT-LUKS2.
                    type: string
                required:
                - name
                type: object
              message:
                description: Message says what the disk holds.
                type: string
              model:
                description: Model is the model name that the hardware reports.
                type: string
              node:
                description: Node is the name of the node that has the device.
                type: string
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              owner:
                description: Owner is the cluster that is named in the label on the
                  disk.
                properties:
                  cluster:
                    description: Cluster is the name of the StorageCluster. It is
                      empty for a disk that Keelson did not format.
                    type: string
                  clusterID:
                    description: ClusterID is the cluster's ID. It is empty while
                      the storage system is formatting the disk.
                    type: string
                  deviceID:
                    description: DeviceID is the disk's own UUID. For Ceph, it is
                      the OSD's UUID.
                    type: string
                  encrypted:
                    description: Encrypted is true if the disk is encrypted, or has
                      been claimed to be.
                    type: boolean
                  formatted:
                    description: Formatted is false until the storage system has finished
                      formatting the disk.
                    type: boolean
                  growth:
                    description: Growth is set if the disk has been enlarged since
                      it was formatted, and the storage system can use the new space.
                    properties:
                      fromBytes:
                        description: FromBytes is the size at which the disk was formatted.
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
                  keyID:
                    description: KeyID identifies the key that unlocks the disk, and
                      gives nothing of it away.
                    type: string
                  needsDatabase:
                    description: NeedsDatabase is true if the disk is of no use without
                      the one that holds its database.
                    type: boolean
                  role:
                    description: Role is empty for a disk that holds data.
                    enum:
                    - Database
                    - Log
                    - Slices
                    type: string
                  sliceBytes:
                    description: SliceBytes, with the role Slices, is the size of
                      each slice.
                    format: int64
                    type: integer
                required:
                - deviceID
                type: object
              path:
                description: Path is the kernel's name for the device, such as /dev/sdb.
                  It can change at a reboot.
                type: string
              reason:
                description: Reason is a single word that says why the disk is in
                  its state, such as Blank, Filesystem or Mounted.
                type: string
              rotational:
                description: Rotational is true if the kernel reports a spinning disk.
                type: boolean
              serial:
                description: Serial is the serial number that the hardware reports.
                type: string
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
              sliceOf:
                description: SliceOf, for a slice, names the Disk that it is a part
                  of.
                type: string
              state:
                description: DiskState says whether Keelson may take a disk.
                enum:
                - Available
                - InUse
                - Unavailable
                type: string
              type:
                description: DiskType says what sort of device a disk is. Only DiskLocal
                  is selected by "all".
                type: string
              volumeOf:
                description: VolumeOf is set if the device is the volume of a claim
                  that Keelson has made for a cluster.
                properties:
                  claim:
                    description: Claim is the name of the PersistentVolumeClaim, in
                      keelson-system.
                    type: string
                  cluster:
                    description: Cluster is the name of the StorageCluster.
                    type: string
                  index:
                    description: Index is the claim's number within its claim set,
                      from 0.
                    format: int32
                    type: integer
                required:
                - claim
                - cluster
                - index
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
