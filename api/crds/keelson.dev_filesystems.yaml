---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: filesystems.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: Filesystem
    listKind: FilesystemList
    plural: filesystems
    singular: filesystem
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.protection
      name: Protection
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.capacity.available
      name: Available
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
        description: Filesystem is shared file storage. Keelson offers it through
          a ReadWriteMany StorageClass.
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
            description: FilesystemSpec is the desired state of a Filesystem.
            properties:
              activeServers:
                description: |-
                  ActiveServers is the number of metadata servers that share the volumes among them. Each has a standby that follows
                  its journal. One volume is always served by one of them. The default is 1.
                format: int32
                maximum: 8
                minimum: 1
                type: integer
              allowNoRedundancy:
                description: AllowNoRedundancy must be set to use a single replica,
                  with which losing one disk loses the data.
                type: boolean
              cluster:
                description: Cluster is the name of the StorageCluster.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and hyphens, start with
                    a letter and not end with a hyphen
                  rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                - message: cluster cannot change
                  rule: self == oldSelf
              compression:
                description: Compression is the algorithm that compresses the stored
                  data. The default is none.
                enum:
                - none
                - lz4
                - snappy
                - zlib
                - zstd
                type: string
              deletionPolicy:
                default: Retain
                description: |-
                  DeletionPolicy says what happens to the data when the Filesystem is deleted. Retain keeps it, so that applying
                  the Filesystem again adopts it, and Delete erases it. With existing, Delete erases only the volumes in the trash.
                enum:
                - Retain
                - Delete
                type: string
              deviceClass:
                description: DeviceClass keeps the data on devices of this class.
                  The default is to use all devices.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and hyphens, start with
                    a letter and not end with a hyphen
                  rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
              erasureCoded:
                description: ErasureCoding splits the data into data chunks and adds
                  coding chunks, instead of keeping whole replicas.
                properties:
                  codingChunks:
                    description: CodingChunks is the number of extra chunks. This
                      many chunks can be lost without losing data.
                    format: int32
                    maximum: 4
                    minimum: 1
                    type: integer
                  dataChunks:
                    description: DataChunks is the number of chunks that the data
                      is split into.
                    format: int32
                    maximum: 16
                    minimum: 2
                    type: integer
                required:
                - codingChunks
                - dataChunks
                type: object
                x-kubernetes-validations:
                - message: 'erasureCoded cannot change: make a new object and copy
                    the data'
                  rule: self == oldSelf
              existing:
                description: |-
                  Existing makes the object stand for a pool, filesystem or zone that Keelson did not make, by its name in the storage
                  system. Keelson never changes its layout, and never erases it or anything in it that Keelson did not make.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, hyphens, underscores and dots,
                    such as replicapool
                  rule: self.matches('^[A-Za-z0-9][-_.A-Za-z0-9]*$')
              existingDataPool:
                description: ExistingDataPool is the one among an existing filesystem's
                  data pools that new volumes use. The default is its first.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, hyphens, underscores and dots,
                    such as replicapool
                  rule: self.matches('^[A-Za-z0-9][-_.A-Za-z0-9]*$')
              failureDomain:
                default: host
                description: FailureDomain is the unit that no two replicas or chunks
                  may share. With host, each is on a different node.
                enum:
                - disk
                - host
                - rack
                - zone
                type: string
              keepDeleted:
                default: 24h
                description: KeepDeleted is how long a deleted volume stays in the
                  trash before it is erased.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: keepDeleted must be hours, minutes or seconds, such as
                    168h
                  rule: self.matches('^(0|([0-9]{1,5}(h|m|s))+)$')
              metadataDeviceClass:
                description: MetadataDeviceClass is the class of the devices that
                  hold the metadata. The default is deviceClass.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and hyphens, start with
                    a letter and not end with a hyphen
                  rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
              minAvailable:
                description: |-
                  MinAvailable is the fewest replicas or chunks with which the data is still served. The default is a majority of an
                  odd number of replicas and half of an even one, or dataChunks plus one if there are several coding chunks.
                format: int32
                minimum: 1
                type: integer
              nfs:
                description: NFS exports the filesystem to machines outside Kubernetes.
                properties:
                  access:
                    default: ReadOnly
                    description: Access says whether a client may write.
                    enum:
                    - ReadOnly
                    - ReadWrite
                    type: string
                  allowedNetworks:
                    description: AllowedNetworks are the networks that may mount the
                      export. Only a client's address is checked.
                    items:
                      description: CIDR is a network, such as 10.1.0.0/24.
                      maxLength: 43
                      type: string
                      x-kubernetes-validations:
                      - message: must be a network, such as 10.1.0.0/24
                        rule: self.matches('^((25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])[.]){3}(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])/(3[0-2]|[12]?[0-9])$')
                          || (self.matches('^(?i)([0-9a-f]{1,4}(:[0-9a-f]{1,4})*)?(::([0-9a-f]{1,4}(:[0-9a-f]{1,4})*)?)?/(12[0-8]|1[01][0-9]|[1-9]?[0-9])$')
                          && self.contains('::') != (size(self.findAll('[^:/]+'))
                          == 9) && size(self.findAll('[^:/]+')) <= 9)
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  nodePort:
                    description: |-
                      NodePort is the Service's node port, which is open only on the server's own node. If it is not set, Kubernetes
                      chooses one.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  path:
                    default: /
                    description: Path is the directory to export, which must exist.
                      The default contains the files of every volume.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: path must be / or an absolute path such as /exports/web,
                        whose parts are letters, digits, -, _ and dots and do not
                        start with a dot
                      rule: self.matches('^/$|^(/[-_A-Za-z0-9][-_.A-Za-z0-9]*)+$')
                  serviceType:
                    default: LoadBalancer
                    description: ServiceType is the type of the Service NAME-nfs.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                required:
                - allowedNetworks
                type: object
                x-kubernetes-validations:
                - message: nodePort needs the serviceType NodePort or LoadBalancer
                  rule: '!has(self.nodePort) || self.serviceType != ''ClusterIP'''
              quota:
                description: Quota limits the size of the stored data, counted before
                  replication.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti
                    (units have no B, and 500m is half a byte)
                  rule: 'type(self) in [int] ? self == 0 || self >= 1024 : self.matches(''^[0-9]{1,19}([.][0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$'')
                    && (quantity(self).compareTo(quantity(''0'')) == 0 || !quantity(self).isLessThan(quantity(''1Ki'')))'
              replicas:
                description: Replicas is the number of complete copies of the data.
                  The default is 3.
                format: int32
                maximum: 10
                minimum: 1
                type: integer
              storageClass:
                description: ClassOptions configure the StorageClass that Keelson
                  creates for a Pool or a Filesystem.
                properties:
                  default:
                    description: Default makes this the default StorageClass, which
                      is used by PersistentVolumeClaims that name none.
                    type: boolean
                  mountOptions:
                    description: MountOptions are the options with which the class's
                      volumes are mounted.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 32
                    type: array
                  name:
                    description: Name is the name of the StorageClass. The default
                      is the name of the Pool or Filesystem.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits, hyphens and dots,
                        with a letter or a digit at each end
                      rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                  reclaimPolicy:
                    description: ReclaimPolicy is the reclaim policy of the class's
                      volumes. The default is Delete.
                    enum:
                    - Retain
                    - Delete
                    type: string
                type: object
            required:
            - cluster
            type: object
            x-kubernetes-validations:
            - message: existingDataPool needs existing, and metadataDeviceClass cannot
                go with that
              rule: 'has(self.existing) ? !has(self.metadataDeviceClass) : !has(self.existingDataPool)'
            - message: give replicas or erasureCoded, not both
              rule: '!(has(self.replicas) && has(self.erasureCoded))'
            - message: 'with one replica, losing one disk loses the data: set allowNoRedundancy
                to accept that'
              rule: '!has(self.replicas) || self.replicas > 1 || (has(self.allowNoRedundancy)
                && self.allowNoRedundancy)'
            - message: 'data cannot change between replicated and erasure-coded: make
                a new object and copy the data'
              rule: has(self.erasureCoded) == has(oldSelf.erasureCoded)
            - message: minAvailable cannot be more than the replicas or the chunks,
                or less than dataChunks
              rule: '!has(self.minAvailable) || (has(self.erasureCoded) ? self.minAvailable
                >= self.erasureCoded.dataChunks && self.minAvailable <= self.erasureCoded.dataChunks
                + self.erasureCoded.codingChunks : self.minAvailable <= (has(self.replicas)
                ? self.replicas : 3))'
            - message: existing cannot change
              rule: has(self.existing) == has(oldSelf.existing) && (!has(self.existing)
                || self.existing == oldSelf.existing)
            - message: 'with existing, the layout is left as it is: take out replicas,
                erasureCoded, minAvailable, failureDomain, deviceClass, quota and
                compression'
              rule: '!has(self.existing) || !(has(self.replicas) || has(self.erasureCoded)
                || has(self.minAvailable) || has(self.deviceClass) || has(self.quota)
                || has(self.compression) || self.failureDomain != ''host'')'
          status:
            default:
              observedGeneration: 0
            description: FilesystemStatus is the observed state of a Filesystem.
            properties:
              capacity:
                description: Capacity is the usable space, which allows for replication.
                properties:
                  available:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Available is how much more can be stored.
                    allOf:
                    - anyOf:
                      - pattern: a size such as 500Mi or 2Ti
                      - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                      not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                    x-kubernetes-int-or-string: true
                  total:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Total is the size of the space.
                    allOf:
                    - anyOf:
                      - pattern: a size such as 500Mi or 2Ti
                      - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                      not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                    x-kubernetes-int-or-string: true
                  used:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Used is how much of the space is in use.
                    allOf:
                    - anyOf:
                      - pattern: a size such as 500Mi or 2Ti
                      - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                      not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                    x-kubernetes-int-or-string: true
                required:
                - available
                - total
                - used
                type: object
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
              lost:
                description: Lost lists the volumes that `keelson recover volumes`
                  can recover. It is absent if there are none.
                properties:
                  claims:
                    description: Claims are the PersistentVolumeClaims of the first
                      few volumes, as namespace/name.
                    items:
                      maxLength: 317
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  count:
                    description: Count is the number of such volumes.
                    format: int32
                    type: integer
                required:
                - claims
                - count
                type: object
              missingCopies:
                description: MissingCopies is the largest number of replicas or chunks
                  that any of the data may lack at present.
                format: int32
                type: integer
              nfsAddress:
                description: NFSAddress is the host and port of the export in spec.nfs.
                type: string
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              protection:
                description: |-
                  Protection describes the layout in words. It also says so if some data has fewer replicas than the layout asks
                  for.
                type: string
              replicas:
                description: Replicas is the number of replicas of the data or, if
                  the data is erasure-coded, of its metadata.
                format: int32
                type: integer
              servers:
                description: Servers counts the filesystem's own daemons, both active
                  and standby.
                properties:
                  total:
                    description: Total is the number of daemons that there should
                      be.
                    format: int32
                    type: integer
                  type:
                    description: Type is the type of daemon, such as osd.
                    type: string
                  up:
                    description: Up is the number of daemons that are serving.
                    format: int32
                    type: integer
                required:
                - total
                - type
                - up
                type: object
              storageClass:
                description: StorageClass is the name of the Filesystem's StorageClass.
                type: string
              storedAs:
                description: |-
                  StoredAs is what the data is called in the storage system, in the form that existing takes. A second name is that
                  for existingMetadataPool or existingDataPool.
                items:
                  type: string
                maxItems: 2
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 40 lower-case letters, digits and hyphens,
            and start with a letter
          rule: self.metadata.name.size() <= 40 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
