---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: backups.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: Backup
    listKind: BackupList
    plural: backups
    singular: backup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policy
      name: Policy
      type: string
    - jsonPath: .status.target
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.takenAt
      name: Taken
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Backup is one restore point of a namespace's claims and Buckets. Make one to back up now; it is Ready once it can be
          restored. Deleting it deletes its VolumeSnapshots, and erases nothing in the target, from which it is listed again.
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
            description: BackupSpec is the desired state of a Backup.
            properties:
              found:
                description: Found is set by Keelson on a Backup that it has found
                  in a target. Such a Backup takes no new copy.
                properties:
                  id:
                    description: ID is the backup's status.id.
                    maxLength: 64
                    type: string
                  target:
                    description: Target is the name of the BackupTarget.
                    maxLength: 40
                    type: string
                required:
                - id
                - target
                type: object
              policy:
                description: Policy names the BackupPolicy that says what to back
                  up, and where.
                maxLength: 40
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: policy cannot change
                  rule: self == oldSelf
              sharedWith:
                description: SharedWith lists the other namespaces whose claims and
                  Buckets may be filled from this Backup.
                items:
                  maxLength: 63
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
            required:
            - policy
            type: object
            x-kubernetes-validations:
            - message: found cannot change
              rule: has(self.found) == has(oldSelf.found) && (!has(self.found) ||
                self.found == oldSelf.found)
          status:
            default:
              observedGeneration: 0
            description: BackupStatus is the observed state of a Backup.
            properties:
              bytesRead:
                description: BytesRead is how much was read from the volumes and Buckets.
                format: int64
                type: integer
              bytesUploaded:
                description: BytesUploaded is how much was sent to the target.
                format: int64
                type: integer
              completedAt:
                description: CompletedAt is when all of it had been stored.
                format: date-time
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
              id:
                description: ID identifies the backup in every Kubernetes cluster.
                type: string
              incomplete:
                description: Incomplete is true if any of them was left out because
                  taking it kept failing.
                type: boolean
              items:
                description: Items are the claims and Buckets.
                items:
                  description: BackupItem is one claim or Bucket in a Backup.
                  properties:
                    consistency:
                      description: |-
                        Consistency says how data was taken. With Frozen, it is from the same instant as the other claims of its pods, and its
                        filesystem was flushed. With Snapshot, it is from one instant, but its node did not answer, so unflushed writes are
                        missing. With Live, it was copied while it could change.
                      enum:
                      - Frozen
                      - Snapshot
                      - Live
                      type: string
                    damage:
                      description: |-
                        Damage is what a verification has found. With Missing, the target has lost some of the data. With Differs, a restore
                        gave other data than was backed up.
                      enum:
                      - Missing
                      - Differs
                      type: string
                    form:
                      description: DataForm is the form in which a claim's or a Bucket's
                        data is backed up.
                      enum:
                      - Image
                      - Files
                      - Objects
                      type: string
                    group:
                      description: Group is the same for the claims whose snapshots
                        are taken at one instant, and 0 for what is copied live.
                      format: int32
                      type: integer
                    manifest:
                      description: Manifest is the claim or Bucket, without what Kubernetes
                        and Keelson have added to it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: Name is the name of the claim or Bucket.
                      type: string
                    resticID:
                      description: ResticID is the ID of the restic snapshot that
                        holds the data.
                      type: string
                    size:
                      description: Size is a claim's capacity in bytes.
                      format: int64
                      type: integer
                    volume:
                      description: Volume is the handle of a claim's volume.
                      type: string
                    volumeSnapshot:
                      description: VolumeSnapshot names the claim's VolumeSnapshot,
                        for as long as the Backup keeps one.
                      type: string
                  required:
                  - form
                  - manifest
                  - name
                  type: object
                maxItems: 500
                type: array
                x-kubernetes-list-type: atomic
              mover:
                description: Mover is the state of the pod that works on this Backup.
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
                description: Origin is the ID of the Kubernetes cluster that took
                  it.
                type: string
              repository:
                description: Repository is the restic repository, as a path below
                  the target's URL.
                type: string
              skipped:
                description: Skipped names the first hundred selected claims and Buckets
                  that were left out, each with the reason.
                items:
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              takenAt:
                description: TakenAt is when it was begun. No data in it is older.
                format: date-time
                type: string
              target:
                description: Target is the name of the BackupTarget that holds the
                  data. It is empty if there are only snapshots.
                type: string
              verification:
                description: Verification is the one that is running, or else the
                  last.
                properties:
                  endedAt:
                    description: EndedAt is when the last step was done.
                    format: date-time
                    type: string
                  failure:
                    description: Failure says why it could not be carried out.
                    type: string
                  found:
                    description: Found describes the damage that it has found in the
                      target, whether or not that affects this Backup.
                    type: string
                  passed:
                    description: Passed is true if it has ended, and has found this
                      Backup whole.
                    type: boolean
                  request:
                    description: Request is the value of the annotation keelson.dev/verify
                      that it answers.
                    type: string
                  startedAt:
                    description: StartedAt is when it began.
                    format: date-time
                    type: string
                  steps:
                    description: Steps counts the steps that are done. The first reads
                      the whole repository, and each further one restores an item.
                    format: int32
                    type: integer
                required:
                - request
                - startedAt
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 100 characters
          rule: self.metadata.name.size() <= 100
    served: true
    storage: true
    subresources:
      status: {}
