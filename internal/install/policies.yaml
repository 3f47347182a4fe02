apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-operator}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: operator
      expression: request.userInfo.username == 'system:serviceaccount:keelson-system:keelson-operator'
  validations:
    - expression: >-
        [object, oldObject].all(s, s == null ||
        (s.type == 'Opaque' && s.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'keelson'))
      message: Keelson's operator may write only the Secrets that Keelson made
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-operator}
spec: {policyName: keelson-operator, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-failover}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], operations: [UPDATE]}
  matchConditions:
    - name: operator
      expression: request.userInfo.username == 'system:serviceaccount:keelson-system:keelson-operator'
  validations:
    - expression: >-
        request.resource.resource != 'pods' || oldObject.metadata.namespace == 'keelson-system' ||
        oldObject.spec.?volumes.orValue([]).exists(v, has(v.persistentVolumeClaim) || has(v.ephemeral))
      message: outside its namespace, Keelson's operator may delete only pods that have a claim
    - expression: >-
        request.resource.resource != 'nodes' || request.?subResource.orValue('') != 'status' ||
        oldObject.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'Unknown') ||
        oldObject.spec.?taints.orValue([]).exists(t, t.key == 'keelson.dev/silent')
      message: Keelson's operator may only take volumes off a node that has stopped answering
    - expression: >-
        request.resource.resource != 'nodes' ||
        (object.status.?conditions == oldObject.status.?conditions && object.status.?addresses == oldObject.status.?addresses &&
        object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.spec.?unschedulable == oldObject.spec.?unschedulable && object.spec.?providerID == oldObject.spec.?providerID &&
        object.spec.?podCIDRs == oldObject.spec.?podCIDRs &&
        object.spec.?taints.orValue([]).filter(t, t.key != 'keelson.dev/silent' || t.effect != 'NoSchedule') ==
        oldObject.spec.?taints.orValue([]).filter(t, t.key != 'keelson.dev/silent'))
      message: of a Node, Keelson's operator may change only its own taint and the volumes in use
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-failover}
spec: {policyName: keelson-failover, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-agent}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [keelson.dev]
        apiVersions: ["*"]
        resources: [disks, disks/status, nodeagents, nodeagents/status]
        operations: [CREATE, UPDATE, DELETE]
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:keelson-system:keelson-agent'
  variables:
    # The API server takes this from the token, which is bound to the agent's pod.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    - name: objects
      expression: "[object, oldObject].filter(o, o != null)"
  validations:
    - expression: variables.node != ''
      message: the agent's token does not name its node
    - expression: >-
        request.resource.resource != 'nodeagents' || variables.objects.all(o, o.metadata.name == variables.node)
      message: an agent may write only its own node's NodeAgent
    # A Disk that was restored from a backup has no owner. The label of a long name is its start and a hash.
    - expression: >-
        request.resource.resource != 'disks' || variables.objects.all(o,
        (o.metadata.?ownerReferences.orValue([]).map(r, r.name) == [variables.node] ||
        (oldObject != null && !has(oldObject.metadata.ownerReferences) && !has(o.metadata.ownerReferences) &&
        o.metadata.?labels[?'keelson.dev/node'].orValue('').startsWith(variables.node.find('^.{0,45}[^.-]')))) &&
        o.?status.?node.orValue(variables.node) == variables.node &&
        (size(variables.node) > 63 || o.metadata.?labels[?'keelson.dev/node'].orValue('') == variables.node))
      message: an agent may write only its own node's Disks
    - expression: >-
        request.resource.resource != 'secrets' || (object.type == 'Opaque' &&
        object.metadata.name.startsWith(object.metadata.?labels[?'keelson.dev/handover'].orValue('') + '.identity.') &&
        (size(variables.node) > 63 || object.metadata.name.endsWith('.identity.' + variables.node)))
      message: an agent may create only the Secret in which its own node hands over an identity
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-agent}
spec: {policyName: keelson-agent, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-agent-budget}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [policy], apiVersions: [v1], resources: [poddisruptionbudgets], operations: [UPDATE]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:keelson-system:keelson-agent'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - expression: >-
        variables.node != '' && (size(variables.node) > 63 || oldObject.metadata.?labels[?'keelson.dev/node'].orValue('') == variables.node) &&
        has(object.spec.maxUnavailable) && object.spec.maxUnavailable == 0 &&
        object.spec.?selector == oldObject.spec.?selector && object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: an agent may only close its own node's PodDisruptionBudget
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-agent-budget}
spec: {policyName: keelson-agent-budget, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-cluster-in-use}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [keelson.dev], apiVersions: ["*"], resources: [storageclusters], operations: [DELETE]}
  variables:
    - name: use
      expression: oldObject.?status.?conditions.orValue([]).filter(c, c.type == 'InUse' && c.status == 'True')
  validations:
    - expression: >-
        size(variables.use) == 0 || (oldObject.spec.deletionPolicy == 'Retain' &&
        oldObject.metadata.?annotations[?'keelson.dev/abandon'].orValue('-') == oldObject.status.?id.orValue(''))
      messageExpression: >-
        variables.use[0].message + '. Delete those first. To stop the cluster and keep its disks whatever remains, give it ' +
        'deletionPolicy: Retain and the annotation keelson.dev/abandon=' + oldObject.status.?id.orValue('')
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-cluster-in-use}
spec: {policyName: keelson-cluster-in-use, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-data-in-use}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [keelson.dev], apiVersions: ["*"], resources: [pools, filesystems, objectstores], operations: [DELETE]}
  matchConditions:
    - name: not-yet-deleted
      expression: "!has(oldObject.metadata.deletionTimestamp)"
  variables:
    - name: use
      expression: oldObject.?status.?conditions.orValue([]).filter(c, c.type == 'InUse' && c.status == 'True')
  validations:
    - expression: size(variables.use) == 0
      messageExpression: "variables.use[0].message + '. Delete those first'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-data-in-use}
spec: {policyName: keelson-data-in-use, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-installation-in-use}
spec:
  # Once the CRD of the parameters has gone, there is nothing left to protect.
  failurePolicy: Ignore
  paramKind: {apiVersion: keelson.dev/v1alpha1, kind: StorageCluster}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], resourceNames: [keelson-system], operations: [DELETE]}
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [DELETE]}
  matchConditions:
    - name: keelsons-own
      expression: request.resource.resource == 'namespaces' || oldObject.spec.group == 'keelson.dev'
  variables:
    - name: use
      expression: params.?status.?conditions.orValue([]).filter(c, c.type == 'InUse' && c.status == 'True')
  validations:
    - expression: size(variables.use) == 0
      messageExpression: "'StorageCluster ' + params.metadata.name + ' needs it. ' + variables.use[0].message"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-installation-in-use}
spec:
  policyName: keelson-installation-in-use
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
