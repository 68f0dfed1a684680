// A WASI policy on Go's standard library alone. Its settings choose what it does.
package main

import (
	"encoding/json"
	"io"
	"os"
	"time"
	"unsafe"
)

type settings struct{ Action, Argument string }

//go:wasmimport host call
func hostCall(binding, bindingSize, space, spaceSize, operation, operationSize, payload, payloadSize uint32) uint32

func ask(space, operation, payload string) string {
	at := func(text string) uint32 { return uint32(uintptr(unsafe.Pointer(unsafe.StringData(text)))) }
	size := func(text string) uint32 { return uint32(len(text)) }
	hostCall(at("kubewarden"), size("kubewarden"), at(space), size(space), at(operation), size(operation), at(payload), size(payload))
	answer, _ := io.ReadAll(os.Stdin)
	return string(answer)
}

func answer(field string, message string) {
	json.NewEncoder(os.Stdout).Encode(map[string]any{field: message == "", "message": message})
}

func main() {
	input, _ := io.ReadAll(os.Stdin)
	if os.Args[1] == "validate-settings" {
		var given settings
		json.Unmarshal(input, &given)
		answer("valid", map[bool]string{true: "action is required"}[given.Action == ""])
		return
	}
	var given struct {
		Request  struct{ Name string }
		Settings settings
	}
	json.Unmarshal(input, &given)
	switch name := given.Request.Name; given.Settings.Action {
	case "forbid-name":
		time.Sleep(time.Millisecond)
		answer("accepted", map[bool]string{true: "the name " + name + " is taken"}[name == given.Settings.Argument])
	case "digest":
		answer("accepted", ask("oci", "v1/manifest_digest", `"`+given.Settings.Argument+`"`))
	case "read-file":
		_, err := os.ReadFile(given.Settings.Argument)
		answer("accepted", map[bool]string{true: "it has no files"}[err != nil])
	case "sleep":
		time.Sleep(time.Hour)
	default:
		os.Exit(3)
	}
}
