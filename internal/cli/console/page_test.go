package console

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestTheNavigationLeadsToEverySection(t *testing.T) {
	html, err := os.ReadFile("page/index.html")
	if err != nil {
		t.Fatal(err)
	}
	all := func(pattern string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(html, -1) {
			found = append(found, string(match[1]))
		}
		return found
	}
	links, sections := all(`<a href="#(\w+)">`), all(`<section id="(\w+)"`)
	if !slices.Equal(links, sections) || len(all(`<a href="#(\w+)">Backups<`)) != 1 {
		t.Errorf("the links are %v, and the sections %v; one of them should be for Backups", links, sections)
	}
}
