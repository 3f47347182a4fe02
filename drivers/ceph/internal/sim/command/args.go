package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
)

// Args are the arguments of one command. One that is absent, or of another type, reads as the zero value.
type Args struct {
	values map[string]any
	// Input is the file that came with the command.
	Input []byte
}

// Parse reads a request as librados sends it.
func Parse(request, input []byte) (Args, error) {
	a := Args{Input: input}
	decoder := json.NewDecoder(bytes.NewReader(request))
	decoder.UseNumber()
	if err := decoder.Decode(&a.values); err != nil {
		return a, Refuse(syscall.EINVAL, "unparseable JSON %s", request)
	}
	return a, nil
}

func (a Args) Has(name string) bool { return a.values[name] != nil }

func (a Args) Text(name string) string {
	text, _ := a.values[name].(string)
	return text
}

func (a Args) Flag(name string) bool { return a.values[name] == true }

func (a Args) Number(name string) int {
	text, _ := a.values[name].(json.Number)
	number, _ := text.Int64()
	return int(number)
}

// Float refuses a number without a decimal point, which Ceph takes for an integer.
func (a Args) Float(name string) (float64, error) {
	text, _ := a.values[name].(json.Number)
	if !strings.Contains(string(text), ".") {
		return 0, Refuse(syscall.EINVAL, "bad or missing field '%s'", name)
	}
	return text.Float64()
}

func (a Args) List(name string) []string {
	items, _ := a.values[name].([]any)
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return texts
}

// Pairs reads a list such as ["host=a", "root=default"].
func (a Args) Pairs(name string) map[string]string {
	pairs := map[string]string{}
	for _, item := range a.List(name) {
		key, value, _ := strings.Cut(item, "=")
		pairs[key] = value
	}
	return pairs
}
