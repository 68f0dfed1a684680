# As 0.1.0 stored it, without the metadata that belongs to one cluster. Do not edit it.
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicyGroup
metadata:
  generation: 1
  name: team-label
spec:
  backgroundAudit: true
  expression: owned()
  matchConditions:
  - expression: '!object.metadata.name.startsWith(''canary-'')'
    name: not-a-canary
  message: Every workload needs a team label
  mode: protect
  policies:
    owned:
      module: ghcr.io/kubewarden/policies/safe-labels:v1.0.0
      settings:
        mandatory_labels:
        - team
  policyServer: default
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
  timeoutSeconds: 10
status:
  conditions:
  - lastTransitionTime: '2027-01-04T17:21:42Z'
    message: 'Running natively, with no download: owned'
    observedGeneration: 1
    reason: Active
    status: 'True'
    type: PolicyActive
  - lastTransitionTime: '2027-01-04T17:21:42Z'
    message: ''
    observedGeneration: 1
    reason: Active
    status: 'True'
    type: Registered
  mode: protect
  policyStatus: active
---
apiVersion: policies.kubewarden.io/v1
kind: AdmissionPolicyGroup
metadata:
  generation: 1
  name: no-debugging
  namespace: shop
spec:
  backgroundAudit: true
  expression: plain() && unprivileged()
  message: No debugging in the shop
  mode: protect
  policies:
    plain:
      module: ghcr.io/kubewarden/policies/safe-labels:v1.0.0
      settings:
        denied_labels:
        - debug
    unprivileged:
      module: ghcr.io/kubewarden/policies/pod-privileged:v1.0.0
  policyServer: default
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  timeoutSeconds: 10
status:
  conditions:
  - lastTransitionTime: '2027-01-04T17:21:42Z'
    message: 'Running natively, with no download: plain, unprivileged'
    observedGeneration: 1
    reason: Active
    status: 'True'
    type: PolicyActive
  - lastTransitionTime: '2027-01-04T17:21:42Z'
    message: ''
    observedGeneration: 1
    reason: Active
    status: 'True'
    type: Registered
  mode: protect
  policyStatus: active
