apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deploymentsafeguards.kubectl-safeguards.dev
spec:
  group: kubectl-safeguards.dev
  scope: Cluster
  names:
    kind: DeploymentSafeguards
    listKind: DeploymentSafeguardsList
    plural: deploymentsafeguards
    singular: deploymentsafeguard
    shortNames: [safeguards]
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Level, type: string, jsonPath: .spec.level}
        - {name: Pod Security, type: string, jsonPath: .spec.podSecurityStandardsLevel}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Compliant, type: string, jsonPath: .status.audit.compliance}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The cluster's deployment safeguards. Editing this is as good as `kubectl safeguards update`.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name == 'default'
              message: there is one DeploymentSafeguards, and its name is default
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: has(self.level) || (has(self.mode) && self.mode == 'Automatic')
                  message: level is required
                - rule: >-
                    !has(self.mode) || self.mode != 'Automatic' || !has(self.level) || self.level == 'Enforce'
                  message: Automatic mode does not allow Warn; exclude a namespace instead
                - rule: >-
                    !has(self.mode) || self.mode != 'Automatic' || !has(self.podSecurityStandardsLevel)
                    || self.podSecurityStandardsLevel != 'Privileged'
                  message: Automatic mode does not allow Privileged; exclude a namespace instead
                - rule: >-
                    !has(self.mode) || self.mode != 'Automatic' || !has(self.rules)
                    || self.rules.all(name, self.rules[name] == 'Enforce')
                  message: Automatic mode does not allow a weakened rule; exclude a namespace instead
                - rule: >-
                    !has(self.mode) || self.mode != 'Automatic' || !has(self.warnNamespaces)
                    || size(self.warnNamespaces) == 0
                  message: Automatic mode does not allow namespaces at Warn; exclude a namespace instead
                - rule: >-
                    !has(oldSelf.mode) || oldSelf.mode != 'Automatic' || (has(self.mode) && self.mode == 'Automatic')
                  message: Automatic mode does not allow a return to Standard
              properties:
                level:
                  description: Warn only warns. Enforce repairs what it can and denies the rest.
                  type: string
                  enum: [Warn, Enforce]
                mode:
                  description: Automatic defaults to Enforce and Baseline, and cannot be weakened. Default Standard.
                  type: string
                  enum: [Standard, Automatic]
                podSecurityStandardsLevel:
                  description: The Pod Security Standard for every namespace that is not excluded. Default Privileged.
                  type: string
                  enum: [Privileged, Baseline, Restricted]
                podSecurityStandardsVersion:
                  description: The version of that standard, such as v1.34. Default latest.
                  type: string
                  pattern: ^(latest|v1\.(0|[1-9][0-9]{0,3}))$
                excludedNamespaces:
                  description: Namespaces, or globs, that get no warning, mutation or denial.
                  type: array
                  items: &namespace {type: string, maxLength: 63, pattern: "^[a-z0-9*?]([-a-z0-9*?]*[a-z0-9*?])?$"}
                systemExcludedNamespaces:
                  description: The platform's namespaces, excluded in the same way.
                  type: array
                  items: *namespace
                warnNamespaces:
                  description: Namespaces, or globs, that stay at Warn under Enforce.
                  type: array
                  items: *namespace
                allowedImages:
                  description: Prefixes or globs that every image must match. With none, any image is allowed.
                  type: array
                  items: {type: string, minLength: 1}
                rules:
                  description: A level for single rules, by name.
                  type: object
                  maxProperties: 64
                  additionalProperties: {type: string, enum: [Warn, Enforce, Disabled]}
                exemptions:
                  description: Rules lifted for some workloads.
                  type: array
                  items:
                    type: object
                    required: [rules, reason]
                    properties:
                      rules: {type: array, minItems: 1, items: {type: string}}
                      reason: {type: string, minLength: 1}
                      namespace: *namespace
                      labels:
                        description: Labels that the Pod or Pod template, or else the object, must have.
                        type: object
                        additionalProperties: {type: string}
                      container: {type: string}
                      image: {type: string}
                      expires:
                        description: A date, which lasts through that day in UTC, or an RFC 3339 time.
                        type: string
                        pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}(T.+)?$
                allowExistingViolations:
                  description: Deny an update that changes a Pod spec only for the violations that it adds.
                  type: boolean
                resources:
                  description: What the resources mutator fills in (500m, 2048Mi) and raises to (100m, 100Mi).
                  type: object
                  properties:
                    defaults: &amounts
                      type: object
                      properties:
                        cpu: {x-kubernetes-int-or-string: true}
                        memory: {x-kubernetes-int-or-string: true}
                    minimums: *amounts
                workloadKinds:
                  description: Custom kinds that hold a Pod template. Argo Rollouts are always judged.
                  type: array
                  items:
                    type: object
                    required: [group, kind, resource, templatePath]
                    properties:
                      group: {type: string}
                      version: {type: string}
                      kind: {type: string}
                      resource: {type: string}
                      templatePath: {type: string}
                allowedUsers:
                  description: More users, or globs, that may edit Nodes and set reserved labels.
                  type: array
                  items: {type: string}
                allowedGroups:
                  description: Groups, or globs, that may do the same.
                  type: array
                  items: {type: string}
                podSecurityAdmission:
                  description: Defaults and exemptions for Pod Security Admission, as in a PodSecurityConfiguration.
                  type: object
                  properties:
                    defaults:
                      type: object
                      properties:
                        enforce: &level {type: string, enum: ["", privileged, baseline, restricted]}
                        enforce-version: &version {type: string, pattern: '^(latest|v1\.(0|[1-9][0-9]{0,3}))?$'}
                        audit: *level
                        audit-version: *version
                        warn: *level
                        warn-version: *version
                    exemptions:
                      type: object
                      properties:
                        usernames: &names {type: array, items: {type: string}}
                        runtimeClasses: *names
                        namespaces: *names
                allowedModules:
                  description: Prefixes or globs of the modules that namespaced groups may load. Default ghcr.io/kubewarden/.
                  type: array
                  items: {type: string, minLength: 1}
                registries:
                  description: How policy groups reach private and mirrored registries.
                  type: array
                  items:
                    type: object
                    required: [host]
                    properties:
                      host: {description: As images name it., type: string}
                      mirror: {description: "A host, perhaps with a path, to ask in its place.", type: string}
                      insecure: {description: "Take any certificate, or plain HTTP.", type: boolean}
                      ca: {description: "A certificate authority, in PEM.", type: string}
                      secret: {description: A docker-registry Secret in safeguards-system., type: string}
                sigstoreTrustRoot:
                  description: The text of a trusted_root.json, for keyless signatures. Default Sigstore's public one.
                  type: string
                auditInterval:
                  description: The pause between background audits, such as 15m. "0" turns them off. Default 5m.
                  type: string
                failurePolicy:
                  description: Fail refuses requests while the webhook is down, except for Nodes and at Warn.
                  type: string
                  enum: [Ignore, Fail]
                suspended:
                  description: While true, the webhook is not registered.
                  type: boolean
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                builtInPodSecurity:
                  description: Whether the API server enforces Pod Security labels itself. If not, the webhook does.
                  type: boolean
                policyGroups:
                  description: Whose the CRDs of policy groups are. The webhook serves groups only if they are Ours.
                  type: string
                  enum: [Ours, Foreign, Absent]
                audit:
                  description: The latest background audit. Its lists hold only the worst.
                  type: object
                  properties:
                    time: {type: string, format: date-time}
                    observedGeneration: {type: integer, format: int64}
                    compliance: {type: string}
                    judged: {type: integer}
                    compliant: {type: integer}
                    rules:
                      type: array
                      items: {type: object, properties: {rule: {type: string}, failing: {type: integer}}}
                    namespaces:
                      type: array
                      items: {type: object, properties: {namespace: {type: string}, failing: {type: integer}}}
                    objects:
                      type: array
                      items: {type: object, properties: {object: {type: string}, rules: *names}}
                    errors: *names
                lastValidSpec:
                  description: What stays in force while spec is invalid.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
