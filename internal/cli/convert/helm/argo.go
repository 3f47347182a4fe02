package helm

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
)

var chartKeyInText = regexp.MustCompile(`(?m)(^|[\s{,."])(` + strings.Join(chartKeys, "|") + `)("?:|[.\[])`)

func isArgoSource(source *manifests.Node) bool {
	helm := source.Get("helm")
	if path.Base(source.Get("chart").String()) == chartName || path.Base(source.Get("repoURL").String()) == chartName ||
		IsValues(helm.Get("valuesObject")) || chartKeyInText.MatchString(helm.Get("values").String()) {
		return true
	}
	if parameters := helm.Get("parameters"); parameters != nil &&
		slices.ContainsFunc(parameters.Items, func(p *manifests.Node) bool { return chartKeyInText.MatchString(p.Get("name").String()) }) {
		return true
	}
	// A folder of this name may hold plain manifests instead.
	return helm != nil && path.Base(source.Get("path").String()) == chartName
}

// IsArgoApplication reports whether the spec of an Application has the chart among its sources.
func IsArgoApplication(spec *manifests.Node) bool {
	if sources := spec.Get("sources"); sources != nil && len(sources.Items) > 0 {
		return slices.ContainsFunc(sources.Items, isArgoSource)
	}
	return isArgoSource(spec.Get("source"))
}

// Argo reads the spec of an Application.
func Argo(spec input.Value) (releases []Release) {
	sources := spec.Get("sources").Items()
	if len(sources) == 0 {
		sources = append(sources, spec.Get("source"))
	} else {
		spec.Get("source").Drop("left out: with sources, Argo CD ignores it")
	}
	dropOthers(spec, "Argo CD", "source", "sources", "destination")
	dropOthers(spec.Get("destination"), "Argo CD", "namespace")
	for _, source := range sources {
		if !isArgoSource(source.Node()) {
			if source.Node().Get("path") != nil {
				source.Lose("left out: if it has manifests for Rook, give their files too")
			} else {
				source.Drop("left out: it is not Rook's cluster chart")
			}
			continue
		}
		helm := source.Get("helm")
		dropOthers(source, "Argo CD", "helm")
		dropOthers(helm, "Argo CD", "values", "valuesObject", "valueFiles", "parameters", "fileParameters", "namespace")
		namespace := spec.Get("destination", "namespace").Text()
		if own := helm.Get("namespace").Text(); own != "" {
			namespace = own
		}
		releases = append(releases, Release{Own(argoValues(helm)), namespace})
	}
	return releases
}

func argoValues(helm input.Value) input.Value {
	const rendered = "convert the output of `argocd app manifests`"
	values, text, parameters := helm.Get("valuesObject"), helm.Get("values"), helm.Get("parameters")
	if values.Given() || text.Given() || parameters.Given() {
		helm.Get("valueFiles").Forbid("these values are not in the Application, and might select fewer disks or ask for encryption; " + rendered)
	} else {
		helm.Get("valueFiles").Forbid("these values are not in the Application; give the values file instead of it or, if there are several, " + rendered)
	}
	helm.Get("fileParameters").Forbid("these values are not in the Application; " + rendered)
	if values.Node() != nil && values.Node().Kind != manifests.Null {
		text.Drop("left out: with valuesObject, Argo CD ignores it")
	} else if text.Given() {
		values = text.Embedded()
	}
	if parameters.Given() {
		values = values.Editable()
	}
	for _, parameter := range parameters.Items() {
		name := parameter.Get("name")
		steps, ok := parsePath(name.Text())
		if !ok {
			name.Refuse("must be a path such as cephBlockPools[0].name")
		} else if err := values.Put(steps, parameterValue(parameter)); err != nil {
			name.Refuse("%v", err)
		}
	}
	return values
}

var pathStep = regexp.MustCompile(`^(?:\.((?:[^.\[\\]|\\.)+)|\[(\d{1,5})\])`)

// parsePath reads the name of a parameter as `helm --set` does, in which \. is a dot within a key.
func parsePath(name string) (steps []any, ok bool) {
	const longest = 1024
	for rest := "." + name; rest != ""; {
		m := pathStep.FindStringSubmatch(rest)
		if m == nil || len(name) > longest {
			return nil, false
		}
		if index, err := strconv.Atoi(m[2]); err == nil {
			steps = append(steps, index)
		} else {
			steps = append(steps, strings.ReplaceAll(m[1], `\`, ""))
		}
		rest = rest[len(m[0]):]
	}
	return steps, true
}

var bare = regexp.MustCompile(`^(?i:true|false|0|-?[1-9]\d{0,17})$`)

func parameterValue(parameter input.Value) *manifests.Node {
	const mostItems = 1000
	value, forced := parameter.Get("value"), parameter.Get("forceString").Flag()
	text, line := value.Unchecked(), value.Line()
	scalar := func(text string) *manifests.Node {
		switch {
		case !forced && strings.EqualFold(text, "null"):
			return &manifests.Node{Line: line}
		case !forced && bare.MatchString(text):
			return manifests.Bare(strings.ToLower(text), line)
		}
		return &manifests.Node{Kind: manifests.Scalar, Line: line, Text: text}
	}
	if strings.Contains(text, "$ARGOCD_") {
		value.Refuse("it holds a variable of Argo CD, which must be filled in first")
	}
	if !strings.HasPrefix(text, "{") || !strings.HasSuffix(text, "}") {
		return scalar(text)
	}
	list := &manifests.Node{Kind: manifests.List, Line: line}
	for item := range strings.FieldsFuncSeq(text[1:len(text)-1], func(r rune) bool { return r == ',' }) {
		if list.Items = append(list.Items, scalar(item)); len(list.Items) > mostItems {
			value.Refuse("it has more than %d items", mostItems)
			break
		}
	}
	return list
}
