---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: buckets.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: Bucket
    listKind: BucketList
    plural: buckets
    singular: bucket
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.store
      name: Store
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.usage.size
      name: Size
      type: string
    - jsonPath: .status.usage.objects
      name: Objects
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Bucket is an application's S3 bucket. Keelson writes its endpoint
          and keys to a Secret with the same name.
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
            description: BucketSpec is the desired state of a Bucket.
            properties:
              bucketName:
                description: BucketName is the bucket's name in S3. The default is
                  derived from the Bucket's namespace and name.
                maxLength: 63
                minLength: 3
                type: string
                x-kubernetes-validations:
                - message: bucketName must be lower-case letters, digits, hyphens
                    and dots, with a letter or a digit at each end and beside each
                    dot
                  rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                - message: bucketName cannot be auth or swift, nor look like an IP
                    address
                  rule: '!(self in [''auth'', ''swift'']) && !self.matches(''^[0-9.]+[.][0-9]+$'')'
              dataSourceRef:
                description: |-
                  DataSourceRef fills the bucket, if it is empty, with the objects that a Bucket of this name has in a Backup. A new
                  Bucket gets its Secret only after that.
                properties:
                  apiGroup:
                    description: APIGroup may be given as in a claim's dataSourceRef.
                    enum:
                    - keelson.dev
                    type: string
                  kind:
                    description: Kind is Backup, or BackupPolicy for that policy's
                      newest Backup.
                    enum:
                    - Backup
                    - BackupPolicy
                    type: string
                  name:
                    description: Name is the name of that object, in the Bucket's
                      namespace.
                    maxLength: 100
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              deletionPolicy:
                default: Retain
                description: |-
                  DeletionPolicy says what happens to the objects when the Bucket is deleted. Retain keeps them for a later Bucket
                  with the same namespace and name, and Delete erases them.
                enum:
                - Retain
                - Delete
                type: string
              expiry:
                description: Expiry lists rules that delete or move objects by age.
                  Lifecycle rules that the application sets are kept beside them.
                items:
                  description: ExpiryRule deletes or moves, by age, the objects whose
                    keys start with a prefix.
                  properties:
                    days:
                      description: Days is the age in days at which an object is deleted,
                        or moved.
                      format: int32
                      maximum: 36500
                      minimum: 1
                      type: integer
                    moveTo:
                      description: MoveTo names one of the ObjectStore's tiers. The
                        objects move there instead of being deleted, and stay listed.
                      maxLength: 40
                      minLength: 1
                      type: string
                    oldVersionDays:
                      description: OldVersionDays is how many days a version is kept
                        after a newer one has replaced it.
                      format: int32
                      maximum: 36500
                      minimum: 1
                      type: integer
                    prefix:
                      description: Prefix selects the objects that the rule applies
                        to. An empty prefix selects the whole bucket.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: prefix cannot hold a control character, such as a
                          tab or a line break
                        rule: self.matches(r'^[^\x00-\x1f]*$')
                    unfinishedUploadDays:
                      description: UnfinishedUploadDays is the age in days at which
                        an unfinished multipart upload is aborted.
                      format: int32
                      maximum: 36500
                      minimum: 1
                      type: integer
                  type: object
                  x-kubernetes-validations:
                  - message: give days, oldVersionDays or unfinishedUploadDays
                    rule: has(self.days) || has(self.oldVersionDays) || has(self.unfinishedUploadDays)
                  - message: moveTo needs days
                    rule: has(self.days) || !has(self.moveTo)
                maxItems: 64
                type: array
              publicRead:
                description: PublicRead lets anybody who reaches the store read the
                  objects, without a key. It does not let them list the bucket.
                type: boolean
              quota:
                description: BucketQuota limits how much a bucket may hold.
                properties:
                  objects:
                    description: Objects limits the number of objects.
                    format: int64
                    minimum: 0
                    type: integer
                  size:
                    description: Size limits the total size of the objects.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be 0 or a size of at least 1Ki, such as 500Mi
                        or 2Ti (units have no B, and 500m is half a byte)
                      rule: 'type(self) in [int] ? self == 0 || self >= 1024 : self.matches(''^[0-9]{1,19}([.][0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$'')
                        && (quantity(self).compareTo(quantity(''0'')) == 0 || !quantity(self).isLessThan(quantity(''1Ki'')))'
                type: object
              rotation:
                default: 0
                description: Rotation is a counter. Raise it to replace the keys;
                  the old keys stop working at once.
                format: int32
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: rotation can only be raised
                  rule: self >= oldSelf
              sharedWith:
                description: |-
                  SharedWith lists the other namespaces in which a BucketAccess gets a key to this bucket. Removing an entry revokes
                  its keys.
                items:
                  description: BucketShare says how much access one namespace may
                    ask for.
                  properties:
                    access:
                      default: ReadOnly
                      description: Access says whether a client may write.
                      enum:
                      - ReadOnly
                      - ReadWrite
                      type: string
                    namespace:
                      description: Namespace is the name of the namespace.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of a namespace, such as reports
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                  required:
                  - namespace
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - namespace
                x-kubernetes-list-type: map
              store:
                description: Store is the name of the ObjectStore that holds the bucket.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and hyphens, start with
                    a letter and not end with a hyphen
                  rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                - message: store cannot change
                  rule: self == oldSelf
              versioning:
                description: Versioning keeps the old versions of overwritten and
                  deleted objects. If it is not set, the application decides.
                type: boolean
            required:
            - store
            type: object
            x-kubernetes-validations:
            - message: bucketName cannot change
              rule: has(self.bucketName) == has(oldSelf.bucketName) && (!has(self.bucketName)
                || self.bucketName == oldSelf.bucketName)
            - message: moveTo cannot be used with versioning, where Ceph would hide
                the objects that it moves
              rule: '!has(self.versioning) || !self.versioning || !has(self.expiry)
                || self.expiry.all(r, !has(r.moveTo))'
          status:
            default:
              observedGeneration: 0
            description: BucketStatus is the observed state of a Bucket. It never
              contains a key.
            properties:
              bucketName:
                description: BucketName is the bucket's name in S3. It is set once
                  the bucket exists and belongs to this object.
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
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              restore:
                description: Restore is set if the Bucket asks to be filled from a
                  Backup.
                properties:
                  annotated:
                    description: Annotated is true if it has asked through the annotation
                      keelson.dev/restore.
                    type: boolean
                  mover:
                    description: Mover is the state of the pod that fills the bucket.
                    properties:
                      ended:
                        description: Ended is true from when a pod's result has been
                          recorded until the pod and its volumes have gone.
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
                  outcome:
                    description: |-
                      Outcome is empty until the request has been settled. It is Restored, NotEmpty if the bucket already held objects and
                      was left alone, or NoBackup if there has never been one.
                    enum:
                    - Restored
                    - NotEmpty
                    - NoBackup
                    type: string
                  request:
                    description: Request says what the Bucket has asked for.
                    type: string
                  source:
                    description: Source is the data that was chosen for it.
                    properties:
                      backup:
                        description: Backup is the name of the Backup.
                        type: string
                      repository:
                        description: Repository is the restic repository, as a path
                          below the target's URL.
                        type: string
                      resticID:
                        description: ResticID is the ID of the restic snapshot.
                        type: string
                      target:
                        description: Target is the name of the BackupTarget.
                        type: string
                    required:
                    - backup
                    type: object
                required:
                - request
                type: object
              rotation:
                description: Rotation is the value of spec.rotation for which the
                  keys in the Secret were issued.
                format: int32
                type: integer
              usage:
                description: BucketUsage is how much a bucket holds, including old
                  versions.
                properties:
                  objects:
                    description: Objects is the number of objects.
                    format: int64
                    type: integer
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Size is the total size of the objects.
                    allOf:
                    - anyOf:
                      - pattern: a size such as 500Mi or 2Ti
                      - pattern: ^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$
                      not: {pattern: a size such as 500Mi or 2Ti, not: {maxLength: 0}}
                    x-kubernetes-int-or-string: true
                required:
                - objects
                - size
                type: object
              withheld:
                description: Withheld is true while the Bucket is closed, as the copy
                  in a Mirror. Deleting it then erases nothing.
                type: boolean
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 56 characters
          rule: self.metadata.name.size() <= 56
    served: true
    storage: true
    subresources:
      status: {}
