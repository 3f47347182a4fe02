---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: backuptargets.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: BackupTarget
    listKind: BackupTargetList
    plural: backuptargets
    singular: backuptarget
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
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
          BackupTarget is a place in any S3 that holds backups. Keelson lists the backups that it finds there as Backups, including
          those of other Kubernetes clusters. Deleting a BackupTarget erases nothing.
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
            description: BackupTargetSpec is the desired state of a BackupTarget.
            properties:
              allowedNamespaces:
                description: |-
                  AllowedNamespaces selects the namespaces that may back up to the target and restore from it. If it is absent or
                  empty, all may.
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
              bandwidth:
                description: Bandwidth limits the bytes in a second that all movers
                  together send to the target, and also those that they fetch.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: bandwidth must be the bytes in a second, at least 64Ki,
                    such as 20Mi
                  rule: 'type(self) in [int] ? self >= 65536 : self.matches(''^[0-9]{1,12}([.][0-9]{1,9})?([KMG]i|[kMG])?$'')
                    && !quantity(self).isLessThan(quantity(''64Ki''))'
              movers:
                description: |-
                  Movers is the most pods that work on the target at once. Each gets an equal share of the bandwidth. The default is 4,
                  or 1 if bandwidth is set.
                format: int32
                maximum: 64
                minimum: 1
                type: integer
              secretName:
                description: |-
                  SecretName names a Secret in keelson-system with the entries AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and PASSWORD,
                  and optionally ca.crt and AWS_REGION. The backups are encrypted with the password, so keep a copy of it elsewhere.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the name of a Secret, such as offsite
                  rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
              url:
                description: URL names the server, a bucket that exists, and optionally
                  a prefix, as in https://s3.example.com/bucket/prefix.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: url must name a server and a bucket, without a login, such
                    as https://s3.example.com/bucket/prefix
                  rule: self.matches(r'^https?://[^/@?#\s]+/[^/?#\s][^?#\s]*$')
            required:
            - secretName
            - url
            type: object
          status:
            default:
              observedGeneration: 0
            description: BackupTargetStatus is the observed state of a BackupTarget.
              It never contains a key.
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
              identities:
                description: Identities is a digest of the StorageClusters' identities
                  as they were last saved in the target.
                type: string
              mover:
                description: Mover is the state of the pod that saves them.
                properties:
                  ended:
                    description: Ended is true from when a pod's result has been recorded
                      until the pod and its volumes have gone.
                    type: boolean
                  failure:
                    description: Failure is set while the latest pods have failed.
                    properties:
                      count:
                        description: Count is the number of failures.
                        format: int32
                        type: integer
                      message:
                        description: Message describes it.
                        type: string
                      reason:
                        description: Reason is its cause in one word.
                        type: string
                      since:
                        description: Since is when the first one was seen.
                        format: date-time
                        type: string
                      time:
                        description: Time is when the last one was seen.
                        format: date-time
                        type: string
                    required:
                    - count
                    - message
                    - reason
                    - since
                    - time
                    type: object
                  volumes:
                    description: Volumes holds the handles of the temporary volumes
                      that the present pod may have.
                    items:
                      type: string
                    maxItems: 2
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              origin:
                description: Origin is the ID under which this Kubernetes cluster
                  writes to the target.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 40 characters
          rule: self.metadata.name.size() <= 40
    served: true
    storage: true
    subresources:
      status: {}
