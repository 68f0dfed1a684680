# For the gatekeeper mode: settings are input.parameters, and the result is a set of violations.
package labels

violation contains {"msg": sprintf("missing labels: %v", [missing])} if {
	present := {key | input.review.object.metadata.labels[key]}
	missing := {key | some key in input.parameters.labels} - present
	count(missing) > 0
}

violation contains {"msg": "a Service has this name"} if {
	data.inventory.namespace[input.review.namespace].v1.Service[input.review.name]
}
