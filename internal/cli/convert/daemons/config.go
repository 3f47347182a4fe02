package daemons

import (
	"regexp"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

var validSection = regexp.MustCompile(`^(global|(mon|mgr|osd|mds|client)(\.[-_a-zA-Z0-9]+)*)$`)

// set adds one of Ceph's options, unless it is there, and reports whether Keelson has such a section.
func (k Settings) set(section, name, text string) bool {
	if section = strings.TrimSuffix(section, ".*"); !validSection.MatchString(section) {
		return false
	}
	if !strings.HasPrefix(name, "mgr/") {
		name = strings.ReplaceAll(strings.Join(strings.Fields(name), "_"), "-", "_")
	}
	config := &k.Spec.Ceph.Config
	if _, has := (*config)[section][name]; !has {
		options := (*config)[section]
		put(&options, name, v1alpha1.CephValue(text))
		put(config, section, options)
	}
	return true
}

func put[M ~map[K]V, K comparable, V any](m *M, key K, entry V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = entry
}

// secretOption names options whose values must not be printed.
var secretOption = regexp.MustCompile(`(?i)(password|secret|secret.key|token|encryption.keys?|(^|[_ /-])key)$`)

// TakeConfig reads a CephCluster's cephConfig.
func (k Settings) TakeConfig(config input.Value) {
	for _, section := range config.Entries() {
		for _, name := range config.Get(section).Entries() {
			k.takeOption(config.Get(section, name), "", section, name, config.Get(section, name).Unchecked())
		}
	}
}

func (k Settings) takeOption(at input.Value, prefix, section, name, text string) {
	switch {
	case secretOption.MatchString(name) && encryptionOption.MatchString(name):
		at.Refuse("%sa key is not printed, and without it the encryption would be lost", prefix)
	case secretOption.MatchString(name):
		at.Decide("%sleft out, since it may be a secret, and none is printed", prefix)
	case k.set(section, name, text):
		at.RefuseVariableInOption(prefix, text)
	case encryptionOption.MatchString(name):
		at.Refuse("%sKeelson has no such section, so the encryption would be lost", prefix)
	default:
		at.Decide("%sleft out: a section is global, a type of daemon, or one daemon", prefix)
	}
}

var confComment = regexp.MustCompile(`(^|[^\\])[#;].*`)

// TakeConf reads the text of a ceph.conf. It comes after cephConfig, which takes precedence in Rook.
func (k Settings) TakeConf(conf input.Value) {
	const mostOptions = 10_000
	type option struct{ section, name, text string }
	var options []option
	section := "global"
	for i, line := range strings.Split(strings.ReplaceAll(conf.Unchecked(), "\\\n", ""), "\n") {
		line = strings.TrimSpace(confComment.ReplaceAllString(line, "$1"))
		name, text, assigns := strings.Cut(line, "=")
		switch {
		case line == "":
		case len(options) == mostOptions:
			conf.Refuse("it has more than %d options", mostOptions)
			return
		case line[0] == '[' && line[len(line)-1] == ']':
			section = strings.TrimSpace(line[1 : len(line)-1])
		case assigns:
			text = strings.NewReplacer(`\#`, "#", `\;`, ";").Replace(strings.Trim(strings.TrimSpace(text), `"'`))
			options = append(options, option{section, strings.TrimSpace(name), text})
		default:
			conf.RefuseVariableInOption("", line)
			conf.Refuse("its line %d is neither a [section] nor name = value", i+1)
			return
		}
	}
	// In the file, the last value wins.
	for i := len(options) - 1; i >= 0; i-- {
		o := options[i]
		k.takeOption(conf, "["+o.section+"] "+o.name+": ", o.section, o.name, o.text)
	}
}

var encryptionOption = regexp.MustCompile(`crypt|^ms[_ -].*mode$`)

// RefuseEncryptionIn looks through options that are left out, in sections or not.
func RefuseEncryptionIn(options input.Value) {
	for _, key := range options.Keys() {
		if option := options.Get(key); encryptionOption.MatchString(key) {
			option.Forbid("this option is not converted, so the encryption would be lost")
		} else if option.Node() != nil && len(option.Node().Keys) > 0 {
			RefuseEncryptionIn(option)
		}
	}
}
