---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: objectstores.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: ObjectStore
    listKind: ObjectStoreList
    plural: objectstores
    singular: objectstore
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
        description: ObjectStore is a set of S3 gateways behind a Service. The Service
          is in keelson-system, and has the same name.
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
            description: ObjectStoreSpec is the desired state of an ObjectStore.
            properties:
              allowNoRedundancy:
                description: AllowNoRedundancy must be set to use a single replica,
                  with which losing one disk loses the data.
                type: boolean
              allowedNamespaces:
                description: AllowedNamespaces selects the namespaces whose Buckets
                  may use the store. If it is absent or empty, all may.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
              annotations:
                additionalProperties:
                  description: MetadataValue is the value of a label or an annotation.
                  maxLength: 16384
                  type: string
                description: Annotations are added to the daemons' pods, instead of
                  the StorageCluster's entry for their type.
                maxProperties: 64
                type: object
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
                  DeletionPolicy says what happens to the data when the ObjectStore is deleted. Retain keeps it, so that applying
                  the ObjectStore again adopts it, and Delete erases it.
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
              hostnames:
                description: |-
                  Hostnames are the names under which clients outside Kubernetes reach the store. For each, a bucket is also served
                  as BUCKET.HOSTNAME. A public bucket is a static site at BUCKET.website.HOSTNAME, under the first of them.
                items:
                  maxLength: 180
                  type: string
                  x-kubernetes-validations:
                  - message: must be a host name in lower case, such as s3.example.com,
                      without a wildcard, scheme or port
                    rule: self.matches(r'^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\.)+[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              instances:
                default: 2
                description: Instances is the number of gateways.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
              metadataDeviceClass:
                description: MetadataDeviceClass is the class of the devices that
                  hold the bucket indexes. The default is deviceClass.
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
              placement:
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
                              description: A node selector term, associated with the
                                corresponding weight.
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
              port:
                default: 80
                description: Port is the Service's port for plain HTTP. Set it to
                  0 to serve no plain HTTP.
                format: int32
                maximum: 65535
                minimum: 0
                type: integer
              profile:
                description: Profile sets the daemons' resource requests and cache
                  sizes together.
                enum:
                - Small
                - Standard
                type: string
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
              replication:
                description: Replication exchanges every Bucket's objects with the
                  ObjectStore of the same name on another site. Both take writes.
                properties:
                  peer:
                    description: Peer is the name of the Peer for that site.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and hyphens, start
                        with a letter and not end with a hyphen
                      rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                required:
                - peer
                type: object
              resources:
                description: Resources are the requests and limits of a daemon's container.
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
                    - message: memory and ephemeral-storage must be 0 or a size of
                        at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m
                        is half a byte)
                      rule: '[''memory'', ''ephemeral-storage''].all(k, !(k in self)
                        || (type(self[k]) in [int] ? self[k] == 0 || self[k] >= 1024
                        : !self[k].endsWith(''B'') && !self[k].endsWith(''b'') &&
                        !self[k].endsWith(''g'') && (!self[k].endsWith(''m'') || size(self[k])
                        > 7)))'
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
                    - message: memory and ephemeral-storage must be 0 or a size of
                        at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m
                        is half a byte)
                      rule: '[''memory'', ''ephemeral-storage''].all(k, !(k in self)
                        || (type(self[k]) in [int] ? self[k] == 0 || self[k] >= 1024
                        : !self[k].endsWith(''B'') && !self[k].endsWith(''b'') &&
                        !self[k].endsWith(''g'') && (!self[k].endsWith(''m'') || size(self[k])
                        > 7)))'
                type: object
              securePort:
                description: SecurePort is the Service's port for HTTPS. Without tls,
                  Keelson issues and renews the certificate.
                format: int32
                maximum: 65535
                minimum: 1
                type: integer
              service:
                description: ServiceOptions configure the store's Service.
                properties:
                  nodePort:
                    description: NodePort is the node port for plain HTTP. If it is
                      not set, Kubernetes chooses one.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  secureNodePort:
                    description: SecureNodePort is the node port for HTTPS. If it
                      is not set, Kubernetes chooses one.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  type:
                    description: Type is the type of the Service. The default is ClusterIP.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
                x-kubernetes-validations:
                - message: node ports need the type NodePort or LoadBalancer
                  rule: '!(has(self.nodePort) || has(self.secureNodePort)) || (has(self.type)
                    && self.type != ''ClusterIP'')'
              swift:
                description: Swift also serves the buckets through the Swift API,
                  and adds its keys to each Bucket's Secret.
                type: boolean
              tiers:
                description: Tiers are buckets in other S3 stores, to which a Bucket's
                  expiry rules can move objects. They need Ceph 20.
                items:
                  description: Tier is a bucket in another S3 store. Objects that
                    have moved there stay readable after the entry has been removed.
                  properties:
                    name:
                      description: Name is what a Bucket's moveTo gives.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and hyphens, start
                          with a letter and not end with a hyphen
                        rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                    secretName:
                      description: |-
                        SecretName names a Secret in keelson-system with the entries AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally
                        ca.crt and AWS_REGION.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of a Secret, such as archive
                        rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                    url:
                      description: URL names the server and a bucket that holds no
                        other store's objects, as in https://s3.example.com/bucket.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: url must name a server and a bucket, without a login
                          or a prefix, such as https://s3.example.com/bucket
                        rule: self.matches(r'^https?://[^/@?#\s]+/[a-z0-9][-.a-z0-9]*/?$')
                      - message: url cannot change, because the objects are there.
                          Add a tier with another name
                        rule: self == oldSelf
                  required:
                  - name
                  - secretName
                  - url
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              tls:
                description: TLS names the certificate for HTTPS.
                properties:
                  secretName:
                    description: SecretName is the name of a Secret in keelson-system
                      that has the entries tls.crt and tls.key.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits, hyphens and dots,
                        with a letter or a digit at each end
                      rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                required:
                - secretName
                type: object
            required:
            - cluster
            type: object
            x-kubernetes-validations:
            - message: tls needs a securePort, such as 443
              rule: has(self.securePort) || !has(self.tls)
            - message: with port 0, give a securePort
              rule: '!has(self.port) || self.port != 0 || has(self.securePort)'
            - message: port and securePort must differ
              rule: '!has(self.port) || !has(self.securePort) || self.port != self.securePort'
            - message: service.nodePort needs a port
              rule: '!has(self.service) || !has(self.service.nodePort) || !has(self.port)
                || self.port != 0'
            - message: service.secureNodePort needs a securePort
              rule: '!has(self.service) || !has(self.service.secureNodePort) || has(self.securePort)'
            - message: 'an existing store is left as it is: take out metadataDeviceClass
                and deletionPolicy'
              rule: '!has(self.existing) || (!has(self.metadataDeviceClass) && self.deletionPolicy
                != ''Delete'')'
            - message: 'an existing store is left as it is: take out replication and
                tiers'
              rule: '!has(self.existing) || !(has(self.replication) || has(self.tiers))'
            - message: a store can have replication or tiers, but not both
              rule: '!(has(self.replication) && has(self.tiers))'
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
            description: ObjectStoreStatus is the observed state of an ObjectStore.
            properties:
              ca:
                description: |-
                  CA is the private certificate authority that clients must trust, in PEM. While the gateways change to a
                  certificate from another authority, it contains both authorities.
                maxLength: 131072
                type: string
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
              endpoint:
                description: Endpoint is the store's URL within Kubernetes. It is
                  the HTTP URL if the store serves plain HTTP.
                type: string
              erasing:
                description: Erasing is true once the store is being deleted, has
                  been found empty, and its gateways are being stopped.
                type: boolean
              gateways:
                description: Gateways counts the store's gateways.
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
              missingCopies:
                description: MissingCopies is the largest number of replicas or chunks
                  that any of the data may lack at present.
                format: int32
                type: integer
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
              replication:
                description: ReplicationStatus says how well this site keeps up with
                  the other. The other site's ObjectStore tells of the way back.
                properties:
                  lastSync:
                    description: LastSync is the time up to which this site has every
                      write of the other's.
                    format: date-time
                    type: string
                  serving:
                    description: Serving is true once every gateway records its writes
                      for the other site.
                    type: boolean
                type: object
              retained:
                description: Retained lists the deleted Buckets whose objects the
                  store still holds.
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
              secureEndpoint:
                description: |-
                  SecureEndpoint is the store's HTTPS URL, with a host name that its certificate covers. If it is set, Buckets get
                  this URL.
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
              tiers:
                description: Tiers names those that have been tried, and that every
                  gateway knows.
                items:
                  type: string
                type: array
              usedTiers:
                description: UsedTiers lists each tier that has ever worked, and so
                  may hold objects.
                items:
                  description: UsedTier is a Tier as it was when it last worked.
                  properties:
                    name:
                      type: string
                    secretName:
                      type: string
                    url:
                      type: string
                  required:
                  - name
                  - secretName
                  - url
                  type: object
                type: array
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
