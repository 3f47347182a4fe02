---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: mirrors.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: Mirror
    listKind: MirrorList
    plural: mirrors
    singular: mirror
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.peer
      name: Peer
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.lastSync
      name: Last Sync
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Mirror keeps copies of a namespace's volumes and Buckets on another
          site. Both sites have one, with the same namespace and name.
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
            description: MirrorSpec is the desired state of a Mirror.
            properties:
              interval:
                default: 5m
                description: Interval is the time between the states of a volume that
                  are sent. It counts while this site is the primary.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: interval must be hours, minutes or seconds, at least 10s,
                    such as 5m
                  rule: self.matches('^([0-9]{1,5}(h|m|s)){1,3}$') && duration(self)
                    >= duration('10s')
              peer:
                description: Peer is the name of the Peer for the other site.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and hyphens, start with
                    a letter and not end with a hyphen
                  rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                - message: peer cannot change
                  rule: self == oldSelf
              role:
                description: Role says whether this site's applications use the volumes.
                  Changing it demotes or promotes the site, and loses no write.
                enum:
                - Primary
                - Secondary
                type: string
              selector:
                description: Selector selects claims and Buckets by their labels.
                  If it is absent or empty, it selects all in the namespace.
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
            required:
            - peer
            - role
            type: object
          status:
            default:
              observedGeneration: 0
            description: MirrorStatus is the observed state of a Mirror.
            properties:
              buckets:
                description: Buckets lists those that are open only on the primary.
                  Their ObjectStores replicate them.
                items:
                  description: MirroredBucket is a Bucket, or the copy of one.
                  properties:
                    lastSync:
                      description: LastSync is the time up to which the secondary
                        has every write. It is absent until there is a whole copy.
                      format: date-time
                      type: string
                    name:
                      description: Name is that of the Bucket.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              cluster:
                description: Cluster is the name of the StorageCluster that holds
                  the volumes.
                type: string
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
              diverged:
                description: Diverged is true if each site may have writes that the
                  other lacks. Neither is overwritten.
                type: boolean
              epoch:
                description: Epoch changes with each promotion and each resync.
                type: string
              lastSync:
                description: LastSync is the time up to which the secondary has every
                  write, of all that it has a copy of.
                format: date-time
                type: string
              missing:
                description: Missing names the claims whose data has not reached this
                  site. They get no empty volume unless they ask for one.
                items:
                  type: string
                type: array
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              peerState:
                description: PeerState is that of the other site. It is absent if
                  that has no such Mirror, or cannot be reached.
                type: string
              sending:
                description: Sending is true on a site that has been demoted, until
                  the other is known to have its last writes.
                type: boolean
              state:
                description: MirrorState is what a site is.
                type: string
              volumes:
                description: Volumes lists what is mirrored.
                items:
                  description: MirroredVolume is a claim's volume, or the copy of
                    one.
                  properties:
                    claim:
                      description: Claim is the name of the PersistentVolumeClaim.
                      type: string
                    handle:
                      description: Handle is that of the volume on this site.
                      type: string
                    lastSync:
                      description: LastSync is the time at which the volume held what
                        the secondary's copy holds. It is absent until there is a
                        whole copy.
                      format: date-time
                      type: string
                    size:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Size is the volume's capacity.
                      allOf:
                      - anyOf:
                        - pattern: a size such as 500Mi or 2Ti
                        - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                        not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                      x-kubernetes-int-or-string: true
                  required:
                  - claim
                  - handle
                  - size
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
