package topology

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
)

// diskSelector is a checked DiskSelector. A nil diskSelector selects nothing.
type diskSelector struct {
	spec        *v1alpha1.DiskSelector
	path, model *regexp.Regexp
}

// compileSelector checks a DiskSelector. For nil it returns a diskSelector that selects nothing.
func compileSelector(spec *v1alpha1.DiskSelector) (*diskSelector, error) {
	if spec == nil {
		return &diskSelector{spec: &v1alpha1.DiskSelector{}}, nil
	}
	if !spec.All && len(spec.Paths) == 0 && spec.PathRegex == "" {
		return nil, errors.New("disks selects nothing: set all, paths or pathRegex, which the other fields only narrow")
	}
	if err := cmp.Or(v1alpha1.CheckSize("disks.minSize", spec.MinSize), v1alpha1.CheckSize("disks.maxSize", spec.MaxSize)); err != nil {
		return nil, err
	}
	if spec.MinSize != nil && spec.MaxSize != nil && spec.MinSize.Cmp(*spec.MaxSize) > 0 {
		return nil, fmt.Errorf("disks.minSize (%s) is greater than disks.maxSize (%s)", spec.MinSize, spec.MaxSize)
	}
	pathRegex, pathErr := compileRegex("pathRegex", spec.PathRegex)
	modelRegex, modelErr := compileRegex("modelRegex", spec.ModelRegex)
	if err := errors.Join(pathErr, modelErr); err != nil {
		return nil, err
	}
	return &diskSelector{spec: spec.DeepCopy(), path: pathRegex, model: modelRegex}, nil
}

func compileRegex(field, expression string) (*regexp.Regexp, error) {
	if expression == "" {
		return nil, nil
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return nil, fmt.Errorf("disks.%s is not an RE2 expression: %w", field, err)
	}
	return compiled, nil
}

// matches reports whether the disk is selected, whatever its state.
func (s *diskSelector) matches(disk *v1alpha1.DiskStatus) bool {
	return s != nil && s.includes(disk) && s.allows(disk)
}

func (s *diskSelector) includes(disk *v1alpha1.DiskStatus) bool {
	if s.spec.All && disk.Type == v1alpha1.DiskLocal {
		return true
	}
	if s.lists(disk) {
		return true
	}
	// A Disk has no path until its agent has published its status.
	return s.path != nil && disk.Path != "" &&
		(s.path.MatchString(disk.Path) || slices.ContainsFunc(disk.Links, s.path.MatchString))
}

func (s *diskSelector) lists(disk *v1alpha1.DiskStatus) bool {
	return slices.ContainsFunc(s.spec.Paths, func(p v1alpha1.DevicePath) bool { return hasPath(disk, string(p)) })
}

func (s *diskSelector) allows(disk *v1alpha1.DiskStatus) bool {
	size := disk.Size.DeepCopy()
	return (s.spec.MinSize == nil || size.Cmp(*s.spec.MinSize) >= 0) &&
		(s.spec.MaxSize == nil || size.Cmp(*s.spec.MaxSize) <= 0) &&
		(s.spec.Rotational == nil || *s.spec.Rotational == disk.Rotational) &&
		(s.model == nil || s.model.MatchString(disk.Model))
}

// hasPath reports whether name is the disk's path or one of its links.
func hasPath(disk *v1alpha1.DiskStatus, name string) bool {
	name = path.Clean(name)
	return name == disk.Path || slices.Contains(disk.Links, name)
}
