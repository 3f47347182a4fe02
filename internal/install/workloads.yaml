apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: csi.keelson.dev}
spec:
  attachRequired: true
  podInfoOnMount: true
  fsGroupPolicy: File
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: keelson-operator, namespace: keelson-system}
spec:
  # One pod leads, and the other takes over if that one's node dies.
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: keelson-operator}}
  template:
    metadata: {labels: {app.kubernetes.io/name: keelson-operator}}
    spec:
      serviceAccountName: keelson-operator
      priorityClassName: {{ toJson .Values.operator.priorityClassName }}
      nodeSelector: {{ toJson .Values.operator.nodeSelector }}
      # The two share a node only if no other takes them.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app.kubernetes.io/name: keelson-operator}}
          matchLabelKeys: [pod-template-hash]
      # A pod leaves a dead node sooner than the usual five minutes, so that there is soon a standby again.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: operator
          image: {{ toJson .Values.image }}
          imagePullPolicy: IfNotPresent
          command:
            - keelsond
            - operator
            - --health-address=:8081
            - --metrics-address=:8080
            - --csi-socket=/csi/csi.sock
            - {{ print "--kubelet-dir=" .Values.kubeletDir | toJson }}
            {{- range $key, $value := .Values.agent.nodeSelector }}
            - {{ print "--agent-node-selector=" $key "=" $value | toJson }}
            {{- end }}
            - --alerts={{ .Values.monitoring.alerts }}
            {{- range $key, $value := .Values.monitoring.labels }}
            - {{ print "--monitor-label=" $key "=" $value | toJson }}
            {{- end }}
          # glibc would keep a pool of memory for each thread that has called Ceph.
          env: [{name: MALLOC_ARENA_MAX, value: "1"}]
          ports: [{name: metrics, containerPort: 8080}]
          resources: {{ toJson .Values.operator.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          livenessProbe: {httpGet: {path: /healthz, port: 8081}, initialDelaySeconds: 30, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 10, timeoutSeconds: 5}
          startupProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 180}
          volumeMounts: [{name: csi, mountPath: /csi}]
      volumes: [{name: csi, emptyDir: {medium: Memory}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: keelson-agent, namespace: keelson-system}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: keelson-agent}}
  # Mounted volumes do not depend on the agent.
  updateStrategy: {rollingUpdate: {maxUnavailable: 34%}}
  template:
    metadata: {labels: {app.kubernetes.io/name: keelson-agent}}
    spec:
      serviceAccountName: keelson-agent
      priorityClassName: {{ toJson .Values.agent.priorityClassName }}
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      # These nodes are not machines. A pod there would stay Pending, and hold up every rollout.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
      tolerations: [{operator: Exists}]
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      # Clients of volumes live in these two namespaces, and so outlive the pod.
      hostNetwork: true
      hostPID: true
      containers:
        - name: agent
          image: {{ toJson .Values.image }}
          imagePullPolicy: IfNotPresent
          command: [keelsond, agent, --node=$(NODE), "--health-address=127.0.0.1:9731", {{ print "--kubelet-dir=" .Values.kubeletDir | toJson }}]
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          resources: {{ toJson .Values.agent.resources }}
          securityContext: {privileged: true, runAsUser: 0}
          # The node's /dev takes the place of the container's, where this file would be.
          terminationMessagePath: /tmp/termination-log
          livenessProbe: {httpGet: {host: 127.0.0.1, path: /healthz, port: 9731}, initialDelaySeconds: 30, periodSeconds: 20, timeoutSeconds: 10}
          startupProbe: {httpGet: {host: 127.0.0.1, path: /readyz, port: 9731}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 180}
          volumeMounts:
            - {name: dev, mountPath: /dev}
            - {name: run, mountPath: /run/keelson, mountPropagation: Bidirectional}
            - {name: kubelet, mountPath: {{ toJson .Values.kubeletDir }}, mountPropagation: Bidirectional}
      volumes:
        - {name: dev, hostPath: {path: /dev}}
        - {name: run, hostPath: {path: /run/keelson, type: DirectoryOrCreate}}
        - {name: kubelet, hostPath: {path: {{ toJson .Values.kubeletDir }}, type: Directory}}
