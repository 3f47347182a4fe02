package input

import (
	"regexp"
	"slices"
	"strings"
)

// variable matches what Flux and envsubst replace, such as ${NAME} and ${NAME:=default}, and the escape $${.
var variable = regexp.MustCompile(`(\$?)\$\{([A-Za-z_]\w*)`)

// cephsOwn are filled in by Ceph, in the values of its options.
var cephsOwn = []string{"cluster", "type", "id", "host", "name", "num", "pid", "cctid"}

// Variable returns the name of the first variable in a text, or nothing.
func Variable(text string, except ...string) string {
	for strings.Contains(text, "${") {
		m := variable.FindStringSubmatchIndex(text)
		if m == nil {
			return ""
		}
		if name := text[m[4]:m[5]]; m[2] == m[3] && !slices.Contains(except, name) {
			return name
		}
		text = text[m[1]:]
	}
	return ""
}

// refuseVariable reports whether a text that comes from the field holds a variable. That is then the field's only
// refusal, since any other would blame the form of a value that is not there yet.
func (v Value) refuseVariable(prefix, text string, except ...string) bool {
	name := Variable(text, except...)
	if name != "" {
		v.Accept()
		v.say(Refusal, "%s${%s} is a variable that must be filled in first, for example with `flux envsubst`", prefix, name)
		v.doc.unfilled[v.node] = true
	}
	return name != ""
}

// RefuseVariableInOption checks the value of one of Ceph's options, which was read with Unchecked.
func (v Value) RefuseVariableInOption(prefix, text string) {
	v.refuseVariable(prefix, text, cephsOwn...)
}

// refuseVariablesWithin checks every string below the field, each at its own line.
func (v Value) refuseVariablesWithin() (found bool) {
	for _, part := range v.parts() {
		found = part.refuseVariablesWithin() || found
	}
	return v.refuseVariable("", v.node.String()) || found
}
