# As 0.1.0 stored it, without the metadata that belongs to one cluster. Do not edit it.
apiVersion: kubectl-safeguards.dev/v1
kind: DeploymentSafeguards
metadata:
  generation: 2
  name: default
spec:
  allowExistingViolations: true
  allowedGroups:
  - node-admins
  allowedImages:
  - localhost:5000
  - nginx
  allowedModules:
  - ghcr.io/kubewarden/
  - registry.example:5000/policies/
  allowedUsers:
  - autoscaler
  auditInterval: 1h
  excludedNamespaces:
  - legacy
  - preview-*
  exemptions:
  - expires: '2099-06-30'
    image: localhost:5000/idle
    labels:
      app: fluent-bit
    namespace: logging
    reason: Reads container logs from the node.
    rules:
    - pss-host-path
  failurePolicy: Fail
  level: Enforce
  podSecurityStandardsLevel: Baseline
  podSecurityStandardsVersion: v1.33
  registries:
  - host: registry.example:5000
    insecure: true
  resources:
    defaults:
      cpu: 250m
      memory: 512Mi
    minimums:
      cpu: 50m
      memory: 64Mi
  rules:
    probes: Warn
  systemExcludedNamespaces:
  - flux-system
  warnNamespaces:
  - payments
  workloadKinds:
  - group: example.com
    kind: Worker
    resource: workers
    templatePath: spec.template
    version: v1
status:
  builtInPodSecurity: true
  conditions:
  - lastTransitionTime: '2027-01-04T17:21:41Z'
    message: The webhook is registered with this configuration
    observedGeneration: 2
    reason: InForce
    status: 'True'
    type: Ready
  lastValidSpec:
    allowExistingViolations: true
    allowedGroups:
    - node-admins
    allowedImages:
    - localhost:5000
    - nginx
    allowedModules:
    - ghcr.io/kubewarden/
    - registry.example:5000/policies/
    allowedUsers:
    - autoscaler
    auditInterval: 1h
    excludedNamespaces:
    - legacy
    - preview-*
    exemptions:
    - expires: '2099-06-30'
      image: localhost:5000/idle
      labels:
        app: fluent-bit
      namespace: logging
      reason: Reads container logs from the node.
      rules:
      - pss-host-path
    failurePolicy: Fail
    level: Enforce
    podSecurityStandardsLevel: Baseline
    podSecurityStandardsVersion: v1.33
    registries:
    - host: registry.example:5000
      insecure: true
    resources:
      defaults:
        cpu: 250m
        memory: 512Mi
      minimums:
        cpu: 50m
        memory: 64Mi
    rules:
      probes: Warn
    systemExcludedNamespaces:
    - flux-system
    warnNamespaces:
    - payments
    workloadKinds:
    - group: example.com
      kind: Worker
      resource: workers
      templatePath: spec.template
      version: v1
  observedGeneration: 2
  policyGroups: Ours
