apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicyGroup
metadata:
  name: pinned-or-owned
spec:
  rules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  policies:
    pinned:
      module: ghcr.io/kubewarden/policies/trusted-repos:v0.2.0
      settings:
        tags: {reject: [latest]}
    unprivileged:
      module: builtin://pss-privileged
    owned:
      module: ghcr.io/kubewarden/policies/safe-labels:v1.0.0
      settings:
        mandatory_labels: [team]
  expression: unprivileged() && (pinned() || owned())
  message: Pin the image, or name the team that answers for it
