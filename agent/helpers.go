package agent

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	csinode "keelson.dev/keelson/internal/csi/node"
)

// installHelpers copies the programs named keelson-helper* from beside this one to the node. Daemons'
// pods mount them from there, so they name no image of Keelson's: they need no init container, and a
// new version of Keelson does not change them.
func installHelpers(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	helpers, err := filepath.Glob(filepath.Join(filepath.Dir(self), "keelson-helper*"))
	if err != nil {
		return err
	}
	errs := []error{os.MkdirAll(dir, 0o755)}
	for _, helper := range helpers {
		errs = append(errs, replaceProgram(helper, filepath.Join(dir, filepath.Base(helper))))
	}
	return errors.Join(errs...)
}

// replaceProgram leaves either the old program or the whole new one, whenever the power fails.
func replaceProgram(source, target string) error {
	program, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if installed, err := os.ReadFile(target); err == nil && bytes.Equal(installed, program) {
		return nil
	}
	file, err := os.OpenFile(target+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = file.Write(program)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(target+".new", target)
}

// leaveIfUninstalled takes the agent's files off the node if Keelson's CRDs have gone. An agent that starts
// puts them back.
func leaveIfUninstalled(reader client.Reader, kubeletDir string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := reader.List(ctx, &v1alpha1.NodeAgentList{}, client.Limit(1)); !apierrors.IsNotFound(err) {
		return nil
	}
	return csinode.Leave(kubeletDir)
}
