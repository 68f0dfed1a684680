# What the benchmark's group of three native members decides, for OPA to run and to compile to WebAssembly.
package system

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": count(deny) == 0, "status": {"message": concat("; ", deny)}},
}

containers contains container if some container in input.request.object.spec.template.spec.containers

containers contains container if some container in input.request.object.spec.template.spec.initContainers

unpinned if {
	some container in containers
	not regex.match(`(@|:[^/]*$)`, container.image)
}

unpinned if {
	some container in containers
	endswith(container.image, ":latest")
}

deny contains "Privileged container is not allowed" if {
	some container in containers
	container.securityContext.privileged
}

deny contains "tags not allowed: latest; mandatory labels are missing: app" if {
	unpinned
	not input.request.object.metadata.labels.app
}
