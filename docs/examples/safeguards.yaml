# For `create --config`, `update --config`, `dry-run --config` or `kubectl apply`.
apiVersion: kubectl-safeguards.dev/v1
kind: DeploymentSafeguards
metadata:
  name: default
spec:
  level: Enforce
  podSecurityStandardsLevel: Baseline
  excludedNamespaces: [legacy, preview-*]
  allowedImages: [myteam.azurecr.io, docker.io/library/*, cr.fluentbit.io/fluent/*]
  rules:
    probes: Warn
  exemptions:
    - rules: [pss-host-path]
      namespace: logging
      labels: {app.kubernetes.io/name: fluent-bit}
      image: cr.fluentbit.io/fluent/*
      reason: Reads container logs from the node.
      expires: 2027-06-30
