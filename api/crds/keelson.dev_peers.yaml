---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: peers.keelson.dev
spec:
  group: keelson.dev
  names:
    categories:
    - keelson
    kind: Peer
    listKind: PeerList
    plural: peers
    singular: peer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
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
          Peer is the cluster of another site, with which Mirrors exchange volumes. `keelson peer invite` prints one. Deleting it
          revokes the keys that this site has given to the other.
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
            description: PeerSpec is the desired state of a Peer.
            properties:
              cluster:
                description: Cluster is the name of the StorageCluster on this site.
                  It can have one Peer.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and hyphens, start with
                    a letter and not end with a hyphen
                  rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                - message: cluster cannot change
                  rule: self == oldSelf
              secretName:
                description: SecretName is the name of a Secret in keelson-system,
                  with the other site's addresses and the key that it has given.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits, hyphens and dots, with
                    a letter or a digit at each end
                  rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
            required:
            - cluster
            - secretName
            type: object
          status:
            default:
              observedGeneration: 0
            description: PeerStatus is the observed state of a Peer. It never contains
              a key.
            properties:
              addresses:
                description: Addresses are those at which the other site's cluster
                  was last found. They are tried beside those in the Secret.
                items:
                  type: string
                type: array
              answered:
                description: Answered is true once this site has sent its own key
                  to the other, in answer to an invitation.
                type: boolean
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
                description: ID is that of the other site's cluster.
                type: string
              invitation:
                description: Invitation is a digest of the Secret.
                type: string
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe.
                format: int64
                type: integer
              offered:
                description: Offered lists the other site's Mirrors that this site
                  lacks. Their claims get no volume here.
                items:
                  description: OfferedMirror is a Mirror that only the other site
                    has.
                  properties:
                    claims:
                      description: Claims names its PersistentVolumeClaims.
                      items:
                        type: string
                      type: array
                    name:
                      description: Name is the Mirror's name.
                      type: string
                    namespace:
                      description: Namespace is the Mirror's namespace.
                      type: string
                  required:
                  - name
                  - namespace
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
