---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: storageclusters.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: StorageCluster
    listKind: StorageClusterList
    plural: storageclusters
    singular: storagecluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.driver
      name: Driver
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.health
      name: Health
      type: string
    - jsonPath: .status.measuredAt
      name: Measured
      type: date
    - jsonPath: .status.capacity.total
      name: Capacity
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
        description: StorageCluster is one storage system. It names the driver, the
          image, and the nodes and disks to use.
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
            description: StorageClusterSpec is the desired state of a StorageCluster.
            properties:
              annotations:
                additionalProperties:
                  additionalProperties:
                    description: MetadataValue is the value of a label or an annotation.
                    maxLength: 16384
                    type: string
                  description: Metadata is a set of labels or annotations.
                  maxProperties: 64
                  type: object
                description: Annotations are added to the daemons' pods. The key is
                  "all" or a type of daemon.
                maxProperties: 16
                type: object
              ceph:
                description: CephOptions are the settings that apply only to the driver
                  ceph.
                properties:
                  config:
                    additionalProperties:
                      additionalProperties:
                        description: CephValue is the value of one of Ceph's options.
                        maxLength: 1024
                        type: string
                      description: CephSection maps the names of options to their
                        values.
                      maxProperties: 128
                      type: object
                    description: Config holds Ceph's own options, by section. A section
                      is global, a type of daemon, or one daemon such as osd.3.
                    maxProperties: 64
                    type: object
                  dashboard:
                    description: CephDashboard configures Ceph's own web interface.
                    properties:
                      enabled:
                        description: |-
                          Enabled serves the dashboard over HTTPS through the Service CLUSTER-dashboard. The Secret of that name holds a
                          read-only login.
                        type: boolean
                    type: object
                  encryptInTransit:
                    description: EncryptInTransit encrypts all traffic between daemons
                      and clients.
                    type: boolean
                  external:
                    description: External makes Keelson use a Ceph that something
                      else runs. It then starts no daemon and takes no disk.
                    properties:
                      secretName:
                        description: SecretName is the name of a Secret in keelson-system
                          that has the entries userID, key and monitors.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be lower-case letters, digits, hyphens and
                            dots, with a letter or a digit at each end
                          rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                    required:
                    - secretName
                    type: object
                  monitors:
                    description: CephMonitors configure the monitors.
                    properties:
                      count:
                        description: Count is the number of monitors. The default
                          is 3, or 1 if fewer than three nodes can run a monitor.
                        enum:
                        - 1
                        - 3
                        - 5
                        - 7
                        format: int32
                        type: integer
                      failoverAfter:
                        description: |-
                          FailoverAfter is how long Keelson waits before it replaces a monitor that is out of the quorum, or a manager
                          whose node is unavailable. The default is 10m.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: failoverAfter must be hours, minutes or seconds,
                            such as 10m
                          rule: self.matches('^([0-9]{1,5}(h|m|s))+$')
                        - message: failoverAfter must be at least 10s
                          rule: '!self.matches(''^([0-9]{1,5}(h|m|s))+$'') || duration(self)
                            >= duration(''10s'')'
                    type: object
                  mutedWarnings:
                    description: MutedWarnings are health codes, such as MON_DISK_LOW,
                      that do not count against the cluster's health.
                    items:
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be a health code in capitals, such as MON_DISK_LOW
                        rule: self.matches('^[A-Z][A-Z0-9_]*$')
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  nvmeDeviceClass:
                    description: |-
                      NVMeDeviceClass is the class, such as nvme, that an NVMe disk gets when it becomes an OSD. The default is ssd.
                      Existing OSDs keep their class, and the deviceClass of a node's entry in spec.storage takes precedence.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and hyphens, start
                        with a letter and not end with a hyphen
                      rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                type: object
                x-kubernetes-validations:
                - message: 'Keelson does not configure an external Ceph: only mutedWarnings
                    can go with external'
                  rule: '!has(self.external) || !(has(self.monitors) || has(self.config)
                    || has(self.encryptInTransit) || has(self.nvmeDeviceClass) ||
                    has(self.dashboard))'
              dataDir:
                default: /var/lib/keelson
                description: DataDir is where each node keeps this cluster's state,
                  under <dataDir>/<cluster name>.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: must be an absolute path such as /srv/data, whose parts
                    are letters, digits, -, _ and dots and do not start with a dot
                  rule: self.matches('^(/[-_a-zA-Z0-9][-_.a-zA-Z0-9]*)+$')
                - message: dataDir cannot change
                  rule: self == oldSelf
              deletionPolicy:
                default: Retain
                description: |-
                  DeletionPolicy says what happens when the StorageCluster is deleted. Retain keeps the disks and the nodes' state.
                  Delete erases them, but only once the annotation keelson.dev/confirm-erase holds the cluster's ID.
                enum:
                - Retain
                - Delete
                type: string
              driver:
                description: Driver names the storage system, such as ceph.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and hyphens, start with
                    a letter and not end with a hyphen
                  rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                - message: driver cannot change
                  rule: self == oldSelf
              encryption:
                description: Encryption holds the key for the entries of storage that
                  are encrypted.
                properties:
                  secretName:
                    description: |-
                      SecretName is the name of a Secret in keelson-system, whose entry key unlocks every encrypted disk. Keep a copy
                      outside Kubernetes: without it, the data cannot be recovered. To rotate the key, change that entry.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits, hyphens and dots,
                        with a letter or a digit at each end
                      rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                required:
                - secretName
                type: object
              id:
                description: ID, if set, makes Keelson adopt the cluster with this
                  ID (for Ceph, the fsid), and never create a new one.
                maxLength: 64
                type: string
              ignoreNodes:
                description: IgnoreNodes are nodes that Keelson does not wait for
                  when it asks every node whether it holds this cluster.
                items:
                  description: NodeName is the name of a Kubernetes Node.
                  maxLength: 253
                  allOf:
                  - anyOf:
                    - pattern: a node name in lower case such as worker-1
                    - pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    not: {pattern: a node name in lower case such as worker-1, not: {maxLength: 0}}
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: set
              image:
                description: |-
                  Image is the container image of the storage system's daemons. Upgrading Keelson never changes it. It is required,
                  except with ceph.external.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: image must be the name of a container image, with no spaces
                  rule: self.matches(r'^[^\s]+$')
              imagePullSecrets:
                description: ImagePullSecrets name the Secrets in keelson-system with
                  which the nodes pull the image.
                items:
                  description: |-
                    LocalObjectReference contains enough information to let you locate the
                    referenced object inside the same namespace.
                  properties:
                    name:
                      default: ""
                      description: |-
                        Name of the referent.
                        This field is effectively required, but due to backwards compatibility is
                        allowed to be empty. Instances of this type with an empty value here are
                        almost certainly wrong.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                maxItems: 16
                type: array
              labels:
                additionalProperties:
                  additionalProperties:
                    description: MetadataValue is the value of a label or an annotation.
                    maxLength: 16384
                    type: string
                  description: Metadata is a set of labels or annotations.
                  maxProperties: 64
                  type: object
                description: Labels are added to the daemons' pods. The key is "all"
                  or a type of daemon.
                maxProperties: 16
                type: object
              network:
                default: {}
                description: Network says how a cluster's daemons are reached.
                properties:
                  clusterCIDRs:
                    description: ClusterCIDRs are the networks on which the daemons
                      replicate data. The default is the public networks.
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
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: set
                  family:
                    default: IPv4
                    description: Family is the IP version of the daemons' addresses.
                    enum:
                    - IPv4
                    - IPv6
                    type: string
                    x-kubernetes-validations:
                    - message: network.family cannot change
                      rule: self == oldSelf
                  mode:
                    default: Host
                    description: |-
                      Mode says which network the daemons use. With Host, they use the nodes' own network. With Pod, they use the pod
                      network, and each monitor gets a stable address from a Service.
                    enum:
                    - Host
                    - Pod
                    type: string
                    x-kubernetes-validations:
                    - message: network.mode cannot change
                      rule: self == oldSelf
                  publicCIDRs:
                    description: PublicCIDRs are the networks on which clients reach
                      the daemons. The default is each Node's own address.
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
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: set
                type: object
                x-kubernetes-validations:
                - message: publicCIDRs and clusterCIDRs need the mode Host
                  rule: self.mode != 'Pod' || !(has(self.publicCIDRs) || has(self.clusterCIDRs))
              parameters:
                additionalProperties:
                  description: MetadataValue is the value of a label or an annotation.
                  maxLength: 16384
                  type: string
                description: Parameters are the settings of a third-party driver.
                  Keelson's own drivers have none.
                maxProperties: 64
                type: object
              placement:
                additionalProperties:
                  description: Placement says on which nodes a daemon may be placed.
                    Once it has been placed, a daemon stays on its node.
                  properties:
                    nodeAffinity:
                      description: NodeAffinity says which nodes are required or preferred,
                        as in a pod.
                      properties:
                        preferredDuringSchedulingIgnoredDuringExecution:
                          description: |-
                            The scheduler will prefer to schedule pods to nodes that satisfy
                            the affinity expressions specified by this field, but it may choose
                            a node that violates one or more of the expressions. The node that is
                            most preferred is the one with the greatest sum of weights, i.e.
                            for each node that meets all of the scheduling requirements (resource
                            request, requiredDuringScheduling affinity expressions, etc.),
                            compute a sum by iterating through the elements of this field and adding
                            "weight" to the sum if the node matches the corresponding matchExpressions; the
                            node(s) with the highest sum are the most preferred.
                          items:
                            description: |-
                              An empty preferred scheduling term matches all objects with implicit weight 0
                              (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is also a no-op).
                            properties:
                              preference:
                                description: A node selector term, associated with
                                  the corresponding weight.
                                properties:
                                  matchExpressions:
                                    description: A list of node selector requirements
                                      by node's labels.
                                    items:
                                      description: |-
                                        A node selector requirement is a selector that contains values, a key, and an operator
                                        that relates the key and values.
                                      properties:
                                        key:
                                          description: The label key that the selector
                                            applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            Represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                          type: string
                                        values:
                                          description: |-
                                            An array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. If the operator is Gt or Lt, the values
                                            array must have a single element, which will be interpreted as an integer.
                                            This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchFields:
                                    description: A list of node selector requirements
                                      by node's fields.
                                    items:
                                      description: |-
                                        A node selector requirement is a selector that contains values, a key, and an operator
                                        that relates the key and values.
                                      properties:
                                        key:
                                          description: The label key that the selector
                                            applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            Represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                          type: string
                                        values:
                                          description: |-
                                            An array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. If the operator is Gt or Lt, the values
                                            array must have a single element, which will be interpreted as an integer.
                                            This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                                x-kubernetes-map-type: atomic
                              weight:
                                description: Weight associated with matching the corresponding
                                  nodeSelectorTerm, in the range 1-100.
                                format: int32
                                type: integer
                            required:
                            - preference
                            - weight
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        requiredDuringSchedulingIgnoredDuringExecution:
                          description: |-
                            If the affinity requirements specified by this field are not met at
                            scheduling time, the pod will not be scheduled onto the node.
                            If the affinity requirements specified by this field cease to be met
                            at some point during pod execution (e.g. due to an update), the system
                            may or may not try to eventually evict the pod from its node.
                          properties:
                            nodeSelectorTerms:
                              description: Required. A list of node selector terms.
                                The terms are ORed.
                              items:
                                description: |-
                                  A null or empty node selector term matches no objects. The requirements of
                                  them are ANDed.
                                  The TopologySelectorTerm type implements a subset of the NodeSelectorTerm.
                                properties:
                                  matchExpressions:
                                    description: A list of node selector requirements
                                      by node's labels.
                                    items:
                                      description: |-
                                        A node selector requirement is a selector that contains values, a key, and an operator
                                        that relates the key and values.
                                      properties:
                                        key:
                                          description: The label key that the selector
                                            applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            Represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                          type: string
                                        values:
                                          description: |-
                                            An array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. If the operator is Gt or Lt, the values
                                            array must have a single element, which will be interpreted as an integer.
                                            This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchFields:
                                    description: A list of node selector requirements
                                      by node's fields.
                                    items:
                                      description: |-
                                        A node selector requirement is a selector that contains values, a key, and an operator
                                        that relates the key and values.
                                      properties:
                                        key:
                                          description: The label key that the selector
                                            applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            Represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                          type: string
                                        values:
                                          description: |-
                                            An array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. If the operator is Gt or Lt, the values
                                            array must have a single element, which will be interpreted as an integer.
                                            This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                                x-kubernetes-map-type: atomic
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - nodeSelectorTerms
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    nodeSelector:
                      additionalProperties:
                        type: string
                      description: NodeSelector lists labels that the node must have.
                      maxProperties: 32
                      type: object
                    tolerations:
                      description: Tolerations are the taints that the daemon tolerates,
                        as in a pod.
                      items:
                        description: |-
                          The pod this Toleration is attached to tolerates any taint that matches
                          the triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: |-
                              Effect indicates the taint effect to match. Empty means match all taint effects.
                              When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: |-
                              Key is the taint key that the toleration applies to. Empty means match all taint keys.
                              If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                            type: string
                          operator:
                            description: |-
                              Operator represents a key's relationship to the value.
                              Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                              Exists is equivalent to wildcard for value, so that a pod can
                              tolerate all taints of a particular category.
                              Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                            type: string
                          tolerationSeconds:
                            description: |-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                              it is not set, which means tolerate the taint forever (do not evict). Zero and
                              negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: |-
                              Value is the taint value the toleration matches to.
                              If the operator is Exists, the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      maxItems: 32
                      type: array
                  type: object
                description: |-
                  Placement limits the nodes on which daemons run. The key is "all" or a type of daemon, such as mon. A daemon must
                  satisfy both the entry "all" and that of its type.
                maxProperties: 16
                type: object
              priorityClassNames:
                additionalProperties:
                  type: string
                description: |-
                  PriorityClassNames sets the priority class of the daemons' pods. The key is "all" or a type of daemon. The
                  default is system-node-critical.
                maxProperties: 16
                type: object
              profile:
                default: Standard
                description: Profile sets the daemons' resource requests and cache
                  sizes together.
                enum:
                - Small
                - Standard
                type: string
              resources:
                additionalProperties:
                  description: Resources are the requests and limits of a daemon's
                    container.
                  properties:
                    limits:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        allOf:
                        - anyOf:
                          - pattern: a size such as 500Mi or 2Ti
                          - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                          not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                        x-kubernetes-int-or-string: true
                      description: Limits are the container's resource limits.
                      maxProperties: 16
                      type: object
                      x-kubernetes-validations:
                      - message: memory and ephemeral-storage must be 0 or a size
                          of at least 1Ki, such as 500Mi or 2Ti (units have no B,
                          and 500m is half a byte)
                        rule: '[''memory'', ''ephemeral-storage''].all(k, !(k in self)
                          || (type(self[k]) in [int] ? self[k] == 0 || self[k] >=
                          1024 : !self[k].endsWith(''B'') && !self[k].endsWith(''b'')
                          && !self[k].endsWith(''g'') && (!self[k].endsWith(''m'')
                          || size(self[k]) > 7)))'
                    requests:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        allOf:
                        - anyOf:
                          - pattern: a size such as 500Mi or 2Ti
                          - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                          not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                        x-kubernetes-int-or-string: true
                      description: Requests are the container's resource requests.
                      maxProperties: 16
                      type: object
                      x-kubernetes-validations:
                      - message: memory and ephemeral-storage must be 0 or a size
                          of at least 1Ki, such as 500Mi or 2Ti (units have no B,
                          and 500m is half a byte)
                        rule: '[''memory'', ''ephemeral-storage''].all(k, !(k in self)
                          || (type(self[k]) in [int] ? self[k] == 0 || self[k] >=
                          1024 : !self[k].endsWith(''B'') && !self[k].endsWith(''b'')
                          && !self[k].endsWith(''g'') && (!self[k].endsWith(''m'')
                          || size(self[k]) > 7)))'
                  type: object
                description: |-
                  Resources sets the daemons' requests and limits. The key is "all" or a type of daemon. Each amount replaces that
                  of the profile.
                maxProperties: 16
                type: object
              retire:
                description: |-
                  Retire lists the devices and nodes to take out of the cluster. To cancel, remove the entry before it has been
                  carried out.
                items:
                  description: Retirement takes a device or a node out of a cluster,
                    after moving its data elsewhere.
                  properties:
                    action:
                      default: Remove
                      description: |-
                        RetireAction says what happens to a device after its data has moved. Remove keeps its contents, so that no cluster
                        takes it. Replace also gives its place to the next new device on its node, and frees the slice of its database. Wipe
                        makes it blank. Rebuild wipes it and takes it again, with the settings that the spec has now.
                      enum:
                      - Remove
                      - Replace
                      - Wipe
                      - Rebuild
                      type: string
                    device:
                      description: Device is the ID of the device to take out, as
                        listed in its StorageNode's status.devices.
                      maxLength: 64
                      minLength: 1
                      type: string
                    node:
                      description: Node is the node to take out. It loses all of its
                        devices and daemons, and gets none while it is listed.
                      maxLength: 253
                      allOf:
                      - anyOf:
                        - pattern: a node name in lower case such as worker-1
                        - pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        not: {pattern: a node name in lower case such as worker-1, not: {maxLength: 0}}
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: give device or node
                    rule: has(self.device) != has(self.node)
                  - message: a node can only be removed; replace or wipe its devices
                    rule: '!has(self.node) || self.action == ''Remove'''
                maxItems: 1024
                type: array
              storage:
                description: Storage selects the nodes, and the devices to use on
                  them. Each node uses only the first entry that matches it.
                items:
                  description: Storage selects nodes, and the disks and directories
                    to use on them.
                  properties:
                    claims:
                      description: Claims puts the nodes' data and their monitors
                        on another driver's volumes, instead of on their own disks.
                      properties:
                        count:
                          default: 1
                          description: Count is the number of volumes for data on
                            each node. Lowering it retires none.
                          format: int32
                          maximum: 24
                          minimum: 1
                          type: integer
                        maxNodes:
                          description: MaxNodes limits how many of the entry's nodes
                            get volumes. The others stand by, to take over those of
                            a node that goes.
                          format: int32
                          minimum: 1
                          type: integer
                        size:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Size is that of each volume for data, at least
                            2Gi. Raising it enlarges the existing volumes too.
                          allOf:
                          - anyOf:
                            - pattern: a size such as 500Mi or 2Ti
                            - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                            not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be 0 or a size of at least 1Ki, such as
                              500Mi or 2Ti (units have no B, and 500m is half a byte)
                            rule: 'type(self) in [int] ? self == 0 || self >= 1024
                              : self.endsWith(''m'') || self.endsWith(''u'') || self.endsWith(''n'')
                              ? size(self) > 7 : self.endsWith(''B'') || self.endsWith(''b'')
                              || self.endsWith(''K'') || self.endsWith(''g'') || self.endsWith(''t'')
                              ? false : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                              || self.endsWith(''k'') || self.endsWith(''M'') || self.endsWith(''G'')
                              || self.endsWith(''T'') || self.endsWith(''P'') || self.endsWith(''E'')'
                        storageClass:
                          description: StorageClass provides the volumes. It must
                            offer both volume modes, and must not be one of this cluster's
                            own.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - size
                      - storageClass
                      type: object
                    database:
                      description: Database keeps the metadata of these disks on faster
                        ones.
                      properties:
                        disks:
                          description: |-
                            Disks selects the blank disks to divide. A partition or a device-mapper device serves whole, as one slice. Here,
                            filters without all, paths or pathRegex narrow down all.
                          properties:
                            all:
                              description: |-
                                All selects every whole local disk. To select a partition, a multipath member, a network or cloud volume, or a
                                loop device without a by-id link, use paths or pathRegex.
                              type: boolean
                            maxSize:
                              anyOf:
                              - type: integer
                              - type: string
                              description: MaxSize leaves out disks that are larger
                                than this.
                              allOf:
                              - anyOf:
                                - pattern: a size such as 500Mi or 2Ti
                                - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                                not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: must be 0 or a size of at least 1Ki, such
                                  as 500Mi or 2Ti (units have no B, and 500m is half
                                  a byte)
                                rule: 'type(self) in [int] ? self == 0 || self >=
                                  1024 : self.endsWith(''m'') || self.endsWith(''u'')
                                  || self.endsWith(''n'') ? size(self) > 7 : self.endsWith(''B'')
                                  || self.endsWith(''b'') || self.endsWith(''K'')
                                  || self.endsWith(''g'') || self.endsWith(''t'')
                                  ? false : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                                  || self.endsWith(''k'') || self.endsWith(''M'')
                                  || self.endsWith(''G'') || self.endsWith(''T'')
                                  || self.endsWith(''P'') || self.endsWith(''E'')'
                            minSize:
                              anyOf:
                              - type: integer
                              - type: string
                              description: MinSize leaves out disks that are smaller
                                than this.
                              allOf:
                              - anyOf:
                                - pattern: a size such as 500Mi or 2Ti
                                - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                                not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: must be 0 or a size of at least 1Ki, such
                                  as 500Mi or 2Ti (units have no B, and 500m is half
                                  a byte)
                                rule: 'type(self) in [int] ? self == 0 || self >=
                                  1024 : self.endsWith(''m'') || self.endsWith(''u'')
                                  || self.endsWith(''n'') ? size(self) > 7 : self.endsWith(''B'')
                                  || self.endsWith(''b'') || self.endsWith(''K'')
                                  || self.endsWith(''g'') || self.endsWith(''t'')
                                  ? false : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                                  || self.endsWith(''k'') || self.endsWith(''M'')
                                  || self.endsWith(''G'') || self.endsWith(''T'')
                                  || self.endsWith(''P'') || self.endsWith(''E'')'
                            modelRegex:
                              description: ModelRegex keeps only the disks whose model
                                matches this RE2 expression.
                              maxLength: 256
                              type: string
                            pathRegex:
                              description: PathRegex selects the devices whose path,
                                or any of whose links, contains a match of this RE2
                                expression.
                              maxLength: 256
                              type: string
                            paths:
                              description: Paths selects devices by their path, or
                                by a link to them.
                              items:
                                description: DevicePath is a device, or a link to
                                  one, under /dev.
                                maxLength: 512
                                allOf:
                                - anyOf:
                                  - pattern: a path without spaces such as /dev/sdb
                                  - pattern: ^/dev/[^\s]+$
                                  not: {pattern: a path without spaces such as /dev/sdb, not: {maxLength: 0}}
                                type: string
                                x-kubernetes-validations:
                                - message: must be a path under /dev, such as /dev/sdb
                                    or a link in /dev/disk/by-id
                                  rule: self.startsWith('/dev/')
                              maxItems: 256
                              type: array
                              x-kubernetes-list-type: set
                            rotational:
                              description: Rotational keeps only spinning disks if
                                it is true, and only other disks if it is false.
                              type: boolean
                          type: object
                        size:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Size is the size of a slice, at least 1Gi.
                            A disk that has been divided keeps its slices.
                          allOf:
                          - anyOf:
                            - pattern: a size such as 500Mi or 2Ti
                            - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                            not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be 0 or a size of at least 1Ki, such as
                              500Mi or 2Ti (units have no B, and 500m is half a byte)
                            rule: 'type(self) in [int] ? self == 0 || self >= 1024
                              : self.endsWith(''m'') || self.endsWith(''u'') || self.endsWith(''n'')
                              ? size(self) > 7 : self.endsWith(''B'') || self.endsWith(''b'')
                              || self.endsWith(''K'') || self.endsWith(''g'') || self.endsWith(''t'')
                              ? false : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                              || self.endsWith(''k'') || self.endsWith(''M'') || self.endsWith(''G'')
                              || self.endsWith(''T'') || self.endsWith(''P'') || self.endsWith(''E'')'
                      required:
                      - disks
                      - size
                      type: object
                    deviceClass:
                      description: DeviceClass sets the class of these devices. The
                        default is hdd or ssd, according to the hardware.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and hyphens, start
                          with a letter and not end with a hyphen
                        rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                    directories:
                      description: Directories are directories on the nodes in which
                        to store data, instead of or in addition to disks.
                      items:
                        description: Directory is a directory in a node's own filesystem
                          that is used as a device.
                        properties:
                          path:
                            description: Path is the directory's path on the node.
                              It is created if it does not exist.
                            maxLength: 256
                            type: string
                            x-kubernetes-validations:
                            - message: must be an absolute path such as /srv/data,
                                whose parts are letters, digits, -, _ and dots and
                                do not start with a dot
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
                            - message: must be 0 or a size of at least 1Ki, such as
                                500Mi or 2Ti (units have no B, and 500m is half a
                                byte)
                              rule: 'type(self) in [int] ? self == 0 || self >= 1024
                                : self.endsWith(''m'') || self.endsWith(''u'') ||
                                self.endsWith(''n'') ? size(self) > 7 : self.endsWith(''B'')
                                || self.endsWith(''b'') || self.endsWith(''K'') ||
                                self.endsWith(''g'') || self.endsWith(''t'') ? false
                                : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                                || self.endsWith(''k'') || self.endsWith(''M'') ||
                                self.endsWith(''G'') || self.endsWith(''T'') || self.endsWith(''P'')
                                || self.endsWith(''E'')'
                        required:
                        - path
                        - size
                        type: object
                      maxItems: 16
                      type: array
                      x-kubernetes-list-map-keys:
                      - path
                      x-kubernetes-list-type: map
                    disks:
                      description: Disks selects the blank disks to use. If it is
                        not set, no disk is used.
                      properties:
                        all:
                          description: |-
                            All selects every whole local disk. To select a partition, a multipath member, a network or cloud volume, or a
                            loop device without a by-id link, use paths or pathRegex.
                          type: boolean
                        maxSize:
                          anyOf:
                          - type: integer
                          - type: string
                          description: MaxSize leaves out disks that are larger than
                            this.
                          allOf:
                          - anyOf:
                            - pattern: a size such as 500Mi or 2Ti
                            - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                            not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be 0 or a size of at least 1Ki, such as
                              500Mi or 2Ti (units have no B, and 500m is half a byte)
                            rule: 'type(self) in [int] ? self == 0 || self >= 1024
                              : self.endsWith(''m'') || self.endsWith(''u'') || self.endsWith(''n'')
                              ? size(self) > 7 : self.endsWith(''B'') || self.endsWith(''b'')
                              || self.endsWith(''K'') || self.endsWith(''g'') || self.endsWith(''t'')
                              ? false : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                              || self.endsWith(''k'') || self.endsWith(''M'') || self.endsWith(''G'')
                              || self.endsWith(''T'') || self.endsWith(''P'') || self.endsWith(''E'')'
                        minSize:
                          anyOf:
                          - type: integer
                          - type: string
                          description: MinSize leaves out disks that are smaller than
                            this.
                          allOf:
                          - anyOf:
                            - pattern: a size such as 500Mi or 2Ti
                            - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                            not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be 0 or a size of at least 1Ki, such as
                              500Mi or 2Ti (units have no B, and 500m is half a byte)
                            rule: 'type(self) in [int] ? self == 0 || self >= 1024
                              : self.endsWith(''m'') || self.endsWith(''u'') || self.endsWith(''n'')
                              ? size(self) > 7 : self.endsWith(''B'') || self.endsWith(''b'')
                              || self.endsWith(''K'') || self.endsWith(''g'') || self.endsWith(''t'')
                              ? false : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                              || self.endsWith(''k'') || self.endsWith(''M'') || self.endsWith(''G'')
                              || self.endsWith(''T'') || self.endsWith(''P'') || self.endsWith(''E'')'
                        modelRegex:
                          description: ModelRegex keeps only the disks whose model
                            matches this RE2 expression.
                          maxLength: 256
                          type: string
                        pathRegex:
                          description: PathRegex selects the devices whose path, or
                            any of whose links, contains a match of this RE2 expression.
                          maxLength: 256
                          type: string
                        paths:
                          description: Paths selects devices by their path, or by
                            a link to them.
                          items:
                            description: DevicePath is a device, or a link to one,
                              under /dev.
                            maxLength: 512
                            allOf:
                            - anyOf:
                              - pattern: a path without spaces such as /dev/sdb
                              - pattern: ^/dev/[^\s]+$
                              not: {pattern: a path without spaces such as /dev/sdb, not: {maxLength: 0}}
                            type: string
                            x-kubernetes-validations:
                            - message: must be a path under /dev, such as /dev/sdb
                                or a link in /dev/disk/by-id
                              rule: self.startsWith('/dev/')
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: set
                        rotational:
                          description: Rotational keeps only spinning disks if it
                            is true, and only other disks if it is false.
                          type: boolean
                      type: object
                    encrypted:
                      description: Encrypted encrypts the disks that are taken from
                        now on, and their databases, with LUKS2.
                      type: boolean
                    groups:
                      description: |-
                        Groups select further disks on the same nodes, with settings of their own. A disk belongs to the first selector
                        that lists it in paths. Otherwise it belongs to the first that matches it, and groups come before the entry's own.
                      items:
                        description: DiskGroup is a set of disks that have the same
                          settings.
                        properties:
                          database:
                            description: Database keeps the metadata of these disks
                              on faster ones.
                            properties:
                              disks:
                                description: |-
                                  Disks selects the blank disks to divide. A partition or a device-mapper device serves whole, as one slice. Here,
                                  filters without all, paths or pathRegex narrow down all.
                                properties:
                                  all:
                                    description: |-
                                      All selects every whole local disk. To select a partition, a multipath member, a network or cloud volume, or a
                                      loop device without a by-id link, use paths or pathRegex.
                                    type: boolean
                                  maxSize:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: MaxSize leaves out disks that are
                                      larger than this.
                                    allOf:
                                    - anyOf:
                                      - pattern: a size such as 500Mi or 2Ti
                                      - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                                      not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: must be 0 or a size of at least 1Ki,
                                        such as 500Mi or 2Ti (units have no B, and
                                        500m is half a byte)
                                      rule: 'type(self) in [int] ? self == 0 || self
                                        >= 1024 : self.endsWith(''m'') || self.endsWith(''u'')
                                        || self.endsWith(''n'') ? size(self) > 7 :
                                        self.endsWith(''B'') || self.endsWith(''b'')
                                        || self.endsWith(''K'') || self.endsWith(''g'')
                                        || self.endsWith(''t'') ? false : size(self)
                                        > 3 || self == ''0'' || self.endsWith(''i'')
                                        || self.endsWith(''k'') || self.endsWith(''M'')
                                        || self.endsWith(''G'') || self.endsWith(''T'')
                                        || self.endsWith(''P'') || self.endsWith(''E'')'
                                  minSize:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: MinSize leaves out disks that are
                                      smaller than this.
                                    allOf:
                                    - anyOf:
                                      - pattern: a size such as 500Mi or 2Ti
                                      - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                                      not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: must be 0 or a size of at least 1Ki,
                                        such as 500Mi or 2Ti (units have no B, and
                                        500m is half a byte)
                                      rule: 'type(self) in [int] ? self == 0 || self
                                        >= 1024 : self.endsWith(''m'') || self.endsWith(''u'')
                                        || self.endsWith(''n'') ? size(self) > 7 :
                                        self.endsWith(''B'') || self.endsWith(''b'')
                                        || self.endsWith(''K'') || self.endsWith(''g'')
                                        || self.endsWith(''t'') ? false : size(self)
                                        > 3 || self == ''0'' || self.endsWith(''i'')
                                        || self.endsWith(''k'') || self.endsWith(''M'')
                                        || self.endsWith(''G'') || self.endsWith(''T'')
                                        || self.endsWith(''P'') || self.endsWith(''E'')'
                                  modelRegex:
                                    description: ModelRegex keeps only the disks whose
                                      model matches this RE2 expression.
                                    maxLength: 256
                                    type: string
                                  pathRegex:
                                    description: PathRegex selects the devices whose
                                      path, or any of whose links, contains a match
                                      of this RE2 expression.
                                    maxLength: 256
                                    type: string
                                  paths:
                                    description: Paths selects devices by their path,
                                      or by a link to them.
                                    items:
                                      description: DevicePath is a device, or a link
                                        to one, under /dev.
                                      maxLength: 512
                                      allOf:
                                      - anyOf:
                                        - pattern: a path without spaces such as /dev/sdb
                                        - pattern: ^/dev/[^\s]+$
                                        not: {pattern: a path without spaces such as /dev/sdb, not: {maxLength: 0}}
                                      type: string
                                      x-kubernetes-validations:
                                      - message: must be a path under /dev, such as
                                          /dev/sdb or a link in /dev/disk/by-id
                                        rule: self.startsWith('/dev/')
                                    maxItems: 256
                                    type: array
                                    x-kubernetes-list-type: set
                                  rotational:
                                    description: Rotational keeps only spinning disks
                                      if it is true, and only other disks if it is
                                      false.
                                    type: boolean
                                type: object
                              size:
                                anyOf:
                                - type: integer
                                - type: string
                                description: Size is the size of a slice, at least
                                  1Gi. A disk that has been divided keeps its slices.
                                allOf:
                                - anyOf:
                                  - pattern: a size such as 500Mi or 2Ti
                                  - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                                  not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be 0 or a size of at least 1Ki, such
                                    as 500Mi or 2Ti (units have no B, and 500m is
                                    half a byte)
                                  rule: 'type(self) in [int] ? self == 0 || self >=
                                    1024 : self.endsWith(''m'') || self.endsWith(''u'')
                                    || self.endsWith(''n'') ? size(self) > 7 : self.endsWith(''B'')
                                    || self.endsWith(''b'') || self.endsWith(''K'')
                                    || self.endsWith(''g'') || self.endsWith(''t'')
                                    ? false : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                                    || self.endsWith(''k'') || self.endsWith(''M'')
                                    || self.endsWith(''G'') || self.endsWith(''T'')
                                    || self.endsWith(''P'') || self.endsWith(''E'')'
                            required:
                            - disks
                            - size
                            type: object
                          deviceClass:
                            description: DeviceClass sets the class of these disks.
                              The default is hdd or ssd, according to the hardware.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be lower-case letters, digits and hyphens,
                                start with a letter and not end with a hyphen
                              rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                          disks:
                            description: Disks selects the blank disks to use. Here,
                              filters without all, paths or pathRegex narrow down
                              all.
                            properties:
                              all:
                                description: |-
                                  All selects every whole local disk. To select a partition, a multipath member, a network or cloud volume, or a
                                  loop device without a by-id link, use paths or pathRegex.
                                type: boolean
                              maxSize:
                                anyOf:
                                - type: integer
                                - type: string
                                description: MaxSize leaves out disks that are larger
                                  than this.
                                allOf:
                                - anyOf:
                                  - pattern: a size such as 500Mi or 2Ti
                                  - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                                  not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be 0 or a size of at least 1Ki, such
                                    as 500Mi or 2Ti (units have no B, and 500m is
                                    half a byte)
                                  rule: 'type(self) in [int] ? self == 0 || self >=
                                    1024 : self.endsWith(''m'') || self.endsWith(''u'')
                                    || self.endsWith(''n'') ? size(self) > 7 : self.endsWith(''B'')
                                    || self.endsWith(''b'') || self.endsWith(''K'')
                                    || self.endsWith(''g'') || self.endsWith(''t'')
                                    ? false : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                                    || self.endsWith(''k'') || self.endsWith(''M'')
                                    || self.endsWith(''G'') || self.endsWith(''T'')
                                    || self.endsWith(''P'') || self.endsWith(''E'')'
                              minSize:
                                anyOf:
                                - type: integer
                                - type: string
                                description: MinSize leaves out disks that are smaller
                                  than this.
                                allOf:
                                - anyOf:
                                  - pattern: a size such as 500Mi or 2Ti
                                  - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                                  not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be 0 or a size of at least 1Ki, such
                                    as 500Mi or 2Ti (units have no B, and 500m is
                                    half a byte)
                                  rule: 'type(self) in [int] ? self == 0 || self >=
                                    1024 : self.endsWith(''m'') || self.endsWith(''u'')
                                    || self.endsWith(''n'') ? size(self) > 7 : self.endsWith(''B'')
                                    || self.endsWith(''b'') || self.endsWith(''K'')
                                    || self.endsWith(''g'') || self.endsWith(''t'')
                                    ? false : size(self) > 3 || self == ''0'' || self.endsWith(''i'')
                                    || self.endsWith(''k'') || self.endsWith(''M'')
                                    || self.endsWith(''G'') || self.endsWith(''T'')
                                    || self.endsWith(''P'') || self.endsWith(''E'')'
                              modelRegex:
                                description: ModelRegex keeps only the disks whose
                                  model matches this RE2 expression.
                                maxLength: 256
                                type: string
                              pathRegex:
                                description: PathRegex selects the devices whose path,
                                  or any of whose links, contains a match of this
                                  RE2 expression.
                                maxLength: 256
                                type: string
                              paths:
                                description: Paths selects devices by their path,
                                  or by a link to them.
                                items:
                                  description: DevicePath is a device, or a link to
                                    one, under /dev.
                                  maxLength: 512
                                  allOf:
                                  - anyOf:
                                    - pattern: a path without spaces such as /dev/sdb
                                    - pattern: ^/dev/[^\s]+$
                                    not: {pattern: a path without spaces such as /dev/sdb, not: {maxLength: 0}}
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be a path under /dev, such as /dev/sdb
                                      or a link in /dev/disk/by-id
                                    rule: self.startsWith('/dev/')
                                maxItems: 256
                                type: array
                                x-kubernetes-list-type: set
                              rotational:
                                description: Rotational keeps only spinning disks
                                  if it is true, and only other disks if it is false.
                                type: boolean
                            type: object
                          encrypted:
                            description: Encrypted encrypts the disks that are taken
                              from now on, and their databases. The default is the
                              entry's setting.
                            type: boolean
                        required:
                        - disks
                        type: object
                      maxItems: 8
                      type: array
                    nodeSelector:
                      description: NodeSelector selects nodes by their labels.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    nodes:
                      description: Nodes selects nodes by name. An entry with neither
                        nodes nor nodeSelector matches every node.
                      items:
                        description: NodeName is the name of a Kubernetes Node.
                        maxLength: 253
                        allOf:
                        - anyOf:
                          - pattern: a node name in lower case such as worker-1
                          - pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          not: {pattern: a node name in lower case such as worker-1, not: {maxLength: 0}}
                        type: string
                      maxItems: 1000
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                  type: object
                  x-kubernetes-validations:
                  - message: give nodes or nodeSelector, not both
                    rule: '!(has(self.nodes) && has(self.nodeSelector))'
                  - message: 'directories cannot be encrypted: use disks, or take
                      out encrypted'
                    rule: '!has(self.directories) || !has(self.encrypted) || !self.encrypted'
                  - message: database needs disks, whose databases it holds; a group
                      has a database field of its own
                    rule: has(self.disks) || !has(self.database)
                  - message: claims move between nodes, so their entry can have no
                      disks, directories or groups
                    rule: '!has(self.claims) || !(has(self.disks) || has(self.directories)
                      || has(self.groups))'
                maxItems: 128
                type: array
              upgrade:
                description: UpgradeOptions control the upgrade that starts when the
                  image changes.
                properties:
                  allowDowntime:
                    description: AllowDowntime lets an upgrade proceed even if a pool
                      will be unavailable whenever one of its daemons restarts.
                    type: boolean
                  paused:
                    description: Paused stops an upgrade from restarting any more
                      daemons. Keelson keeps managing everything else.
                    type: boolean
                type: object
            required:
            - driver
            type: object
            x-kubernetes-validations:
            - message: spec.ceph needs the driver ceph
              rule: '!has(self.ceph) || self.driver == ''ceph'''
            - fieldPath: .image
              message: image is required
              reason: FieldValueRequired
              rule: has(self.image) || (has(self.ceph) && has(self.ceph.external))
            - message: a cluster cannot become external, or stop being so
              rule: (has(self.ceph) && has(self.ceph.external)) == (has(oldSelf.ceph)
                && has(oldSelf.ceph.external))
            - message: 'Keelson runs no daemons for an external Ceph, and never erases
                it: give only driver, ceph and id'
              rule: '!has(self.ceph) || !has(self.ceph.external) || !(has(self.image)
                || has(self.imagePullSecrets) || has(self.storage) || has(self.encryption)
                || has(self.retire) || has(self.upgrade) || has(self.ignoreNodes)
                || has(self.placement) || has(self.resources) || has(self.annotations)
                || has(self.labels) || has(self.priorityClassNames) || self.deletionPolicy
                == ''Delete'' || self.network.mode != ''Host'' || has(self.network.publicCIDRs)
                || has(self.network.clusterCIDRs))'
            - message: encrypted needs spec.encryption.secretName, which names the
                Secret with the key
              rule: has(self.encryption) || !has(self.storage) || !self.storage.exists(s,
                (has(s.encrypted) && s.encrypted) || (has(s.groups) && s.groups.exists(g,
                has(g.encrypted) && g.encrypted)))
          status:
            default:
              observedGeneration: 0
            description: StorageClusterStatus is the observed state of a StorageCluster.
              Nothing in it grows with the number of nodes.
            properties:
              activity:
                description: |-
                  Activity is the cluster's current I/O. It is absent while the cluster is idle, and if the driver does not measure
                  it.
                properties:
                  copies:
                    description: Copies is the number of object replicas that the
                      cluster should have.
                    format: int64
                    type: integer
                  copiesBehind:
                    description: CopiesBehind is the number of object replicas that
                      have yet to be created or moved.
                    format: int64
                    type: integer
                  readBytesPerSecond:
                    description: ReadBytesPerSecond is the clients' read throughput.
                    format: int64
                    type: integer
                  readsPerSecond:
                    description: ReadsPerSecond is the clients' rate of read operations.
                    format: int64
                    type: integer
                  recoveryBytesPerSecond:
                    description: RecoveryBytesPerSecond is the rate at which replicas
                      are being rebuilt or moved.
                    format: int64
                    type: integer
                  time:
                    description: Time is when the activity was measured.
                    format: date-time
                    type: string
                  writeBytesPerSecond:
                    description: WriteBytesPerSecond is the clients' write throughput.
                    format: int64
                    type: integer
                  writesPerSecond:
                    description: WritesPerSecond is the clients' rate of write operations.
                    format: int64
                    type: integer
                required:
                - time
                type: object
              capacity:
                description: Capacity is the raw space, which does not allow for replication.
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
              daemons:
                description: Daemons counts the daemons of each type.
                items:
                  description: DaemonCount says how many daemons of one type are serving.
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
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              health:
                description: |-
                  Health is the storage system's own summary of its state, such as HEALTH_OK. It is Degraded if Keelson knows of a
                  fault that the storage system has not noticed, and Unknown if the storage system does not answer.
                type: string
              id:
                description: ID is the cluster's ID. For Ceph, it is the fsid.
                type: string
              joiningNodes:
                description: JoiningNodes counts the nodes that are up and are about
                  to start serving, or to serve with more devices.
                format: int32
                type: integer
              measuredAt:
                description: |-
                  MeasuredAt is when the health and the figures were last known to be right. It is renewed at least every five
                  minutes, so an older time means that the operator is not measuring the cluster.
                format: date-time
                type: string
              nodes:
                description: Nodes is the number of StorageNodes.
                format: int32
                type: integer
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              problems:
                description: Problems are the storage system's warnings.
                items:
                  description: Problem is one warning from a storage system.
                  properties:
                    code:
                      description: Code is the storage system's own code for the warning,
                        such as OSD_DOWN.
                      maxLength: 128
                      type: string
                    dataAtRisk:
                      description: DataAtRisk is true while some data has fewer replicas
                        than it should, or none that can be reached.
                      type: boolean
                    message:
                      description: Message names what is wrong, says whether data
                        is at risk, and gives the next step.
                      maxLength: 4096
                      type: string
                    transient:
                      description: Transient is true if the problem is part of a start
                        or a restart, and is expected to end by itself.
                      type: boolean
                  required:
                  - code
                  - message
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - code
                x-kubernetes-list-type: map
              recoveries:
                description: Recoveries are the possible ways to recover a cluster
                  that cannot recover by itself, the best first.
                items:
                  description: |-
                    Recovery is one way to recover a cluster. Keelson carries it out once the annotation keelson.dev/recover-quorum holds
                    its ID.
                  properties:
                    from:
                      description: From is the source that the cluster is recovered
                        from, such as mon.a or osds.
                      maxLength: 64
                      type: string
                    id:
                      description: |-
                        ID identifies this recovery. It changes if the steps change, and is never offered again once they have been
                        carried out.
                      maxLength: 64
                      type: string
                    steps:
                      description: Steps describe what the recovery will do.
                      items:
                        maxLength: 4096
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - from
                  - id
                  - steps
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - from
                x-kubernetes-list-type: map
              releasedVolumes:
                description: ReleasedVolumes are the PersistentVolumes that reclaimPolicy
                  Retain has kept after their claims were deleted.
                properties:
                  count:
                    description: Count is the total number of items, including those
                      that are not listed.
                    format: int32
                    type: integer
                  items:
                    description: Items are the first hundred items, sorted by name.
                    items:
                      description: RetainedItem names the object to apply in order
                        to use retained data again.
                      properties:
                        bucketName:
                          description: BucketName is a Bucket's name in S3.
                          maxLength: 63
                          type: string
                        claim:
                          description: Claim is the former PersistentVolumeClaim of
                            a PersistentVolume, as namespace/name.
                          maxLength: 317
                          type: string
                        kind:
                          description: Kind is the object's kind.
                          enum:
                          - Pool
                          - Filesystem
                          - ObjectStore
                          - Bucket
                          - PersistentVolume
                          type: string
                        name:
                          description: Name is the object's name.
                          maxLength: 253
                          type: string
                        namespace:
                          description: Namespace is the object's namespace. It is
                            set only for a Bucket.
                          maxLength: 63
                          type: string
                        size:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Size is the size of the data, if the storage
                            system reports it. For a PersistentVolume, it is the capacity.
                          allOf:
                          - anyOf:
                            - pattern: a size such as 500Mi or 2Ti
                            - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                            not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                          x-kubernetes-int-or-string: true
                      required:
                      - kind
                      - name
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - count
                - items
                type: object
              retained:
                description: Retained lists the deleted Pools, Filesystems and ObjectStores
                  whose data the cluster still holds.
                properties:
                  count:
                    description: Count is the total number of items, including those
                      that are not listed.
                    format: int32
                    type: integer
                  items:
                    description: Items are the first hundred items, sorted by name.
                    items:
                      description: RetainedItem names the object to apply in order
                        to use retained data again.
                      properties:
                        bucketName:
                          description: BucketName is a Bucket's name in S3.
                          maxLength: 63
                          type: string
                        claim:
                          description: Claim is the former PersistentVolumeClaim of
                            a PersistentVolume, as namespace/name.
                          maxLength: 317
                          type: string
                        kind:
                          description: Kind is the object's kind.
                          enum:
                          - Pool
                          - Filesystem
                          - ObjectStore
                          - Bucket
                          - PersistentVolume
                          type: string
                        name:
                          description: Name is the object's name.
                          maxLength: 253
                          type: string
                        namespace:
                          description: Namespace is the object's namespace. It is
                            set only for a Bucket.
                          maxLength: 63
                          type: string
                        size:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Size is the size of the data, if the storage
                            system reports it. For a PersistentVolume, it is the capacity.
                          allOf:
                          - anyOf:
                            - pattern: a size such as 500Mi or 2Ti
                            - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                            not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                          x-kubernetes-int-or-string: true
                      required:
                      - kind
                      - name
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - count
                - items
                type: object
              version:
                description: Version is the oldest version of the storage system that
                  any daemon runs.
                type: string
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
