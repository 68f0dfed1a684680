# Kubewarden's two kinds of policy group. None of this is installed where Kubewarden's own CRDs exist.
# It is one List so that the kinds can share a schema.
apiVersion: v1
kind: List
items:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: clusteradmissionpolicygroups.policies.kubewarden.io
    spec:
      group: policies.kubewarden.io
      scope: Cluster
      names:
        kind: ClusterAdmissionPolicyGroup
        listKind: ClusterAdmissionPolicyGroupList
        plural: clusteradmissionpolicygroups
        singular: clusteradmissionpolicygroup
        shortNames: [capg]
      versions: &versions
        - name: v1
          served: true
          storage: true
          subresources: {status: {}}
          additionalPrinterColumns:
            - {name: Mode, type: string, jsonPath: .spec.mode}
            - {name: Audited, type: boolean, jsonPath: .spec.backgroundAudit}
            - {name: Status, type: string, jsonPath: .status.policyStatus}
            - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="PolicyActive")].reason'}
            - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
          schema:
            openAPIV3Schema:
              description: Policies that an expression combines into one verdict.
              type: object
              required: [spec]
              properties:
                apiVersion: {type: string}
                kind: {type: string}
                metadata: {type: object}
                spec:
                  type: object
                  required: [policies, expression, message, rules]
                  properties:
                    policies:
                      description: The members, by the name that the expression calls.
                      type: object
                      additionalProperties:
                        type: object
                        required: [module]
                        properties:
                          module:
                            description: registry://REF or just REF, https://URL, file://PATH or builtin://RULE.
                            type: string
                          settings: {type: object, nullable: true, x-kubernetes-preserve-unknown-fields: true}
                          timeoutEvalSeconds:
                            description: How long the member may take. Default 2.
                            type: integer
                            format: int32
                            minimum: 1
                            maximum: 30
                          contextAwareResources:
                            description: The kinds that the member may read. Not in a namespaced group.
                            type: array
                            items:
                              type: object
                              required: [apiVersion, kind]
                              properties:
                                apiVersion: {type: string}
                                kind: {type: string}
                    expression:
                      description: Calls such as member(), with &&, ||, !, ==, !=, true, false and parentheses.
                      type: string
                    message:
                      description: What a refusal says.
                      type: string
                    rules:
                      description: The requests to judge, as in a ValidatingWebhookConfiguration.
                      type: array
                      items:
                        type: object
                        properties:
                          apiGroups: &strings {type: array, items: {type: string}}
                          apiVersions: *strings
                          resources: *strings
                          operations:
                            type: array
                            items: {type: string, enum: [CREATE, UPDATE, DELETE, CONNECT, "*"]}
                          scope: {type: string, enum: [Cluster, Namespaced, "*"]}
                    mode:
                      description: monitor logs what protect would refuse, and allows it.
                      type: string
                      enum: [protect, monitor]
                      default: protect
                      x-kubernetes-validations:
                        - rule: oldSelf == 'monitor' || self == 'protect'
                          message: protect cannot be changed to monitor; delete the group and create it again
                    failurePolicy:
                      description: What happens when the webhook does not answer. Default Fail.
                      type: string
                      enum: [Fail, Ignore]
                    timeoutSeconds: {type: integer, format: int32, minimum: 1, maximum: 30, default: 10}
                    matchPolicy: {type: string, enum: [Exact, Equivalent]}
                    sideEffects: {type: string, enum: [None, NoneOnDryRun]}
                    objectSelector: &selector
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels: {type: object, additionalProperties: {type: string}}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                              values: *strings
                    namespaceSelector: *selector
                    matchConditions:
                      description: CEL expressions that must all hold for a request to be judged.
                      type: array
                      maxItems: 63
                      items:
                        type: object
                        required: [name, expression]
                        properties:
                          name: {type: string}
                          expression: {type: string}
                    backgroundAudit:
                      description: Whether audits judge stored objects by this group.
                      type: boolean
                      default: true
                    policyServer: {description: Has no effect., type: string, default: default}
                    allowInsideAdmissionControllerNamespace: {description: Has no effect., type: boolean}
                status:
                  type: object
                  properties:
                    policyStatus: {type: string, enum: [pending, active]}
                    mode: {type: string, enum: [protect, monitor, unknown]}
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
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: admissionpolicygroups.policies.kubewarden.io
    spec:
      group: policies.kubewarden.io
      scope: Namespaced
      names:
        kind: AdmissionPolicyGroup
        listKind: AdmissionPolicyGroupList
        plural: admissionpolicygroups
        singular: admissionpolicygroup
        shortNames: [apg]
      versions: *versions
  # Whoever can edit a namespace can give it rules of its own.
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: kubectl-safeguards-edit
      labels:
        rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rules:
      - apiGroups: [policies.kubewarden.io]
        resources: [admissionpolicygroups]
        verbs: [create, update, patch, delete, deletecollection]
