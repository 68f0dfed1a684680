apiVersion: v1
kind: ServiceAccount
metadata:
  name: safeguards
  namespace: safeguards-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-safeguards
rules:
  - apiGroups: [kubectl-safeguards.dev]
    resources: [deploymentsafeguards]
    verbs: [get, list, watch]
  - apiGroups: [kubectl-safeguards.dev]
    resources: [deploymentsafeguards/status]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [services, limitranges, resourcequotas, nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # For a dry run that shows whether the API server enforces Pod Security labels.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [safeguards-system]
    verbs: [patch]
  # For the audit, and to warn about existing Pods when a label is tightened.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # To know a rollback by its revision, and an operator by its rights.
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # For the background audit.
  - {apiGroups: [""], resources: [replicationcontrollers, nodes], verbs: [get, list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list]}
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports, clusterpolicyreports]
    verbs: [list, create, patch, delete, deletecollection]
  - apiGroups: [policies.kubewarden.io]
    resources: [clusteradmissionpolicygroups, admissionpolicygroups]
    verbs: [list, watch]
  - apiGroups: [policies.kubewarden.io]
    resources: [clusteradmissionpolicygroups/status, admissionpolicygroups/status]
    verbs: [update]
  # To see whether the groups are Kubewarden's own.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusteradmissionpolicygroups.policies.kubewarden.io, admissionpolicygroups.policies.kubewarden.io]
    verbs: [get, list, watch]
  # The server creates these by server-side apply, so resourceNames limits creation too.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kubectl-safeguards, kubectl-safeguards-groups]
    verbs: [get, list, watch, create, patch, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-safeguards
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-safeguards}
subjects:
  - {kind: ServiceAccount, name: safeguards, namespace: safeguards-system}
---
# Further resources that policy groups and the audit may read. To add some, create a ClusterRole with this label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-safeguards-context
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {kubectl-safeguards.dev/aggregate-to-context: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-safeguards-context
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-safeguards-context}
subjects:
  - {kind: ServiceAccount, name: safeguards, namespace: safeguards-system}
---
# Lets everyone with the view role read the configuration and the policy groups.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-safeguards-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kubectl-safeguards.dev]
    resources: [deploymentsafeguards]
    verbs: [get, list, watch]
  - apiGroups: [policies.kubewarden.io]
    resources: [clusteradmissionpolicygroups, admissionpolicygroups]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: safeguards
  namespace: safeguards-system
rules:
  # get is for the TLS Secret and for registries' credentials. RBAC cannot limit create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [safeguards-tls]
    verbs: [list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [safeguards-audit]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: safeguards
  namespace: safeguards-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: safeguards}
subjects:
  - {kind: ServiceAccount, name: safeguards, namespace: safeguards-system}
