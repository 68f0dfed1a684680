# GKE admits a system priority class only in a namespace that has a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: safeguards
  namespace: safeguards-system
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
apiVersion: v1
kind: Service
metadata:
  name: safeguards
  namespace: safeguards-system
spec:
  selector: {app.kubernetes.io/name: kubectl-safeguards}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: safeguards
  namespace: safeguards-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: kubectl-safeguards}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: safeguards
  namespace: safeguards-system
spec:
  replicas: 2
  revisionHistoryLimit: 3
  selector:
    matchLabels: {app.kubernetes.io/name: kubectl-safeguards}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kubectl-safeguards}
    spec:
      serviceAccountName: safeguards
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      # AKS keeps its system pool for critical add-ons, and may have no other node.
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: kubectl-safeguards}
      # No runAsUser: OpenShift assigns one, and the image names a numeric user for everywhere else.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: set-when-installing:0
          # A private GKE control plane reaches only ports 443 and 10250.
          args: [serve, --listen=:10250, --metrics-listen=:8080]
          env:
            # WebAssembly modules get a share of it.
            - name: SAFEGUARDS_MEMORY_MIB
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: 1Mi}
          ports:
            - {name: webhook, containerPort: 10250}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 100m, memory: 100Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
