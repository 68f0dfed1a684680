no-privileged:
  module: ghcr.io/kubewarden/policies/pod-privileged:v1.0.0
pinned-or-owned:
  policyMode: monitor
  policies:
    pinned:
      module: builtin://latest-tag
    owned:
      module: ghcr.io/kubewarden/policies/safe-labels:v1.0.0
      settings: {mandatory_labels: [team]}
  expression: pinned() || owned()
  message: Pin the image, or name the team that answers for it
