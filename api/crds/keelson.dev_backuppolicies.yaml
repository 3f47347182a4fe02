---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: backuppolicies.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: BackupPolicy
    listKind: BackupPolicyList
    plural: backuppolicies
    singular: backuppolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.target
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.lastGood.takenAt
      name: Last Good
      type: date
    - jsonPath: .status.lastVerified.time
      name: Verified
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
        description: BackupPolicy takes Backups of a namespace's claims and Buckets,
          and thins them. Deleting it erases no Backup.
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
            description: BackupPolicySpec is the desired state of a BackupPolicy.
            properties:
              keep:
                description: |-
                  Keep says which of a policy's Backups to keep. One that any field keeps stays, and the others are erased. If no field is
                  set, all stay. Hours, days, weeks and months count only if they have a Backup.
                properties:
                  daily:
                    description: Daily keeps the newest Backup of each of this many
                      days.
                    format: int32
                    minimum: 0
                    type: integer
                  hourly:
                    description: Hourly keeps the newest Backup of each of this many
                      hours.
                    format: int32
                    minimum: 0
                    type: integer
                  last:
                    description: Last keeps this many of the newest Backups.
                    format: int32
                    minimum: 0
                    type: integer
                  monthly:
                    description: Monthly keeps the newest Backup of each of this many
                      months.
                    format: int32
                    minimum: 0
                    type: integer
                  weekly:
                    description: Weekly keeps the newest Backup of each of this many
                      weeks, which start on Monday.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              schedule:
                description: Schedule says when to take a Backup, in cron's five fields.
                  Without it, the policy has only the Backups that you make.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: schedule must have cron's five fields, such as '0 3 * *
                    *', or be a word such as @daily
                  rule: self.matches(r'^\s*(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|([-*?,/0-9A-Za-z]+\s+){4}[-*?,/0-9A-Za-z]+)\s*$')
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
              target:
                description: Target names a BackupTarget. Without one, a Backup is
                  only a VolumeSnapshot of each claim.
                maxLength: 40
                minLength: 1
                allOf:
                - anyOf:
                  - pattern: a node name in lower case such as worker-1
                  - pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  not: {pattern: a node name in lower case such as worker-1, not: {maxLength: 0}}
                type: string
              timeZone:
                description: TimeZone is that of the schedule and of keep, such as
                  Europe/Berlin. The default is UTC.
                maxLength: 64
                type: string
              verifyEvery:
                description: VerifyEvery is how often the newest Backup is restored
                  into scratch space and checked.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: verifyEvery must be hours, minutes or seconds, at least
                    1m, such as 168h
                  rule: self.matches('^([0-9]{1,5}(h|m|s)){1,3}$') && duration(self)
                    >= duration('1m')
            type: object
            x-kubernetes-validations:
            - message: verifyEvery needs a target
              rule: '!has(self.verifyEvery) || has(self.target)'
          status:
            default:
              observedGeneration: 0
            description: BackupPolicyStatus is the observed state of a BackupPolicy.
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
              due:
                description: Due is the first time in the schedule after the last
                  good Backup. Once it has passed, a Backup is running or late.
                format: date-time
                type: string
              lastGood:
                description: LastGood is the newest Backup that this Kubernetes cluster
                  has taken and that can be restored.
                properties:
                  claims:
                    description: Claims names the claims that it holds.
                    items:
                      type: string
                    maxItems: 500
                    type: array
                    x-kubernetes-list-type: atomic
                  leftOut:
                    description: LeftOut counts the claims and Buckets that it had
                      to leave out, and that hold data now.
                    format: int32
                    type: integer
                  name:
                    description: Name is the Backup's name.
                    type: string
                  takenAt:
                    description: TakenAt is the time of the data in it.
                    format: date-time
                    type: string
                required:
                - name
                - takenAt
                type: object
              lastScheduled:
                description: LastScheduled is the time in the schedule for which a
                  Backup was last made.
                format: date-time
                type: string
              lastVerified:
                description: LastVerified describes the last verification that found
                  a Backup whole.
                properties:
                  backup:
                    description: Backup is the name of the Backup that was restored.
                    type: string
                  time:
                    description: Time is when the verification ended.
                    format: date-time
                    type: string
                  took:
                    description: Took is how long it took.
                    type: string
                required:
                - backup
                - time
                - took
                type: object
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              unprotected:
                description: |-
                  Unprotected names the first hundred of the selected claims and Buckets that the last good Backup lacks. It leaves out
                  claims that have no volume.
                items:
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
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
