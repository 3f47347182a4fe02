package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

var keelsonPrograms = []string{"keelsond", "keelson-helper"}

// CheckPrograms reports a program that Keelson's image needs and binDir lacks.
func CheckPrograms(binDir string) error {
	for _, name := range keelsonPrograms {
		if info, err := os.Stat(filepath.Join(binDir, name)); err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("%s is missing from %s: run make build", name, binDir)
		}
	}
	return nil
}

// WriteKeelson writes an archive of Keelson's image, with the programs in binDir, that
// a containerd started from the set's store can import.
func (s Set) WriteKeelson(binDir, path string) (err error) {
	if err := CheckPrograms(binDir); err != nil {
		return err
	}
	topPath := path + ".layer"
	err = writeTar(topPath, func(archive *tar.Writer) error { return addPrograms(archive, binDir) })
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Remove(topPath)) }()
	top, err := measure(topPath)
	if err != nil {
		return err
	}
	image := contents{name: Keelson, layers: []layer{s.Base, top}, entrypoint: []string{"keelsond"}}
	return writeTar(path, image.writeLayout)
}

func addPrograms(archive *tar.Writer, binDir string) error {
	err := addFolders(archive, 0o755, "usr", "usr/local", "usr/local/bin")
	for _, name := range keelsonPrograms {
		err = errors.Join(err, addFile(archive, "usr/local/bin/"+name, filepath.Join(binDir, name), 0o755))
	}
	return err
}
