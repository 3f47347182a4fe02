---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clientkeys.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: ClientKey
    listKind: ClientKeyList
    plural: clientkeys
    singular: clientkey
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.access
      name: Access
      type: string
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
          ClientKey gives access to Pools and Filesystems to a client that connects to the storage system directly, without a
          PersistentVolumeClaim.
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
            description: ClientKeySpec says what the key gives access to, and where
              to write it.
            properties:
              access:
                default: ReadWrite
                description: Access says whether a client may write.
                enum:
                - ReadOnly
                - ReadWrite
                type: string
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
              filesystems:
                description: Filesystems are the names of the Filesystems that the
                  key gives access to, including all of their volumes.
                items:
                  description: Name is the name of a Pool or a Filesystem.
                  maxLength: 40
                  type: string
                  x-kubernetes-validations:
                  - message: must be lower-case letters, digits and hyphens, start
                      with a letter and not end with a hyphen
                    rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              guest:
                description: |-
                  Guest makes this the key of another Kubernetes, whose Keelson uses it in spec.ceph.external. It then reaches a part
                  of its own in each Pool and Filesystem, and none of this cluster's volumes or another guest's.
                type: boolean
              peer:
                description: |-
                  Peer makes this the key of another site. It then reads the Pools and Filesystems that have mirrored volumes.
                  `keelson peer invite` makes such a key.
                type: boolean
              pools:
                description: Pools are the names of the Pools that the key gives access
                  to, including all of their volumes.
                items:
                  description: Name is the name of a Pool or a Filesystem.
                  maxLength: 40
                  type: string
                  x-kubernetes-validations:
                  - message: must be lower-case letters, digits and hyphens, start
                      with a letter and not end with a hyphen
                    rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              rotation:
                default: 0
                description: Rotation is a counter. Raise it to replace the key; the
                  old key can then open no new connection.
                format: int32
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: rotation can only be raised
                  rule: self >= oldSelf
              secret:
                description: Secret is the Secret to write the key to.
                properties:
                  name:
                    description: Name is the Secret's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits, hyphens and dots,
                        with a letter or a digit at each end
                      rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                  namespace:
                    description: Namespace is the Secret's namespace.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and hyphens, with
                        a letter or a digit at each end
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                required:
                - name
                - namespace
                type: object
            required:
            - cluster
            - secret
            type: object
            x-kubernetes-validations:
            - message: name at least one pool or filesystem
              rule: (has(self.peer) && self.peer) || (has(self.pools) && self.pools.size()
                > 0) || (has(self.filesystems) && self.filesystems.size() > 0)
            - message: 'a peer''s key reaches what is mirrored: take out pools, filesystems
                and guest'
              rule: '!has(self.peer) || !self.peer || !(has(self.pools) || has(self.filesystems)
                || has(self.guest))'
            - message: guest cannot change
              rule: (has(self.guest) && self.guest) == (has(oldSelf.guest) && oldSelf.guest)
            - message: a guest needs the access ReadWrite
              rule: '!has(self.guest) || !self.guest || self.access == ''ReadWrite'''
          status:
            default:
              observedGeneration: 0
            description: ClientKeyStatus is the observed state of a ClientKey. It
              never contains the key.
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
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              rotation:
                description: Rotation is the value of spec.rotation for which the
                  key in the Secret was issued.
                format: int32
                type: integer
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
