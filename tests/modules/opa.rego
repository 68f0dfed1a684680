# For the opa mode: settings are under data, and the result is an AdmissionReview.
package names

main := {"response": {"allowed": count(deny) == 0, "status": {"message": concat(", ", deny)}}}

deny contains sprintf("the name %s is taken", [data.forbidden]) if input.request.name == data.forbidden

deny contains sprintf("a Service is called %s", [input.request.name]) if {
	data.kubernetes.services[input.request.namespace][input.request.name]
}
