apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: groups-read-config-maps
  labels:
    kubectl-safeguards.dev/aggregate-to-context: "true"
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
