package node

import (
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Paths relates the paths that the kubelet names to those that the agent sees.
//
// The agent's container shares only the kubelet's folder with the node. A mount that it made anywhere else
// would succeed and never reach the node, and the container runtime would then give the pod an empty folder
// on the node's root disk in place of its volume.
//
// The zero value is that of an agent that runs in no container, and so sees every path.
type Paths struct {
	// kubeletDir is the shared folder, and nodeRoot the node's root, both as the agent sees them.
	kubeletDir, nodeRoot string
}

// NewPaths describes an agent that has the node's folder kubeletDir mounted at the same path.
func NewPaths(kubeletDir, nodeRoot string) Paths {
	own, ownErr := os.Stat("/")
	nodes, nodesErr := os.Stat(nodeRoot)
	if ownErr == nil && nodesErr == nil && os.SameFile(own, nodes) {
		return Paths{}
	}
	return Paths{kubeletDir: filepath.Clean(kubeletDir), nodeRoot: nodeRoot}
}

func isBelow(dir, path string) bool { return strings.HasPrefix(path, dir+"/") }

// translate returns the agent's path for one of the kubelet's. The two differ where the node reaches the
// kubelet's folder under two names: on MicroK8s, /var/lib/kubelet is a symbolic link to the folder that
// the kubelet names. A path that does not lead into the shared folder is returned as it is.
func (p Paths) translate(path string) string {
	path = filepath.Clean(path)
	if p.kubeletDir == "" || isBelow(p.kubeletDir, path) {
		return path
	}
	shared, err := securejoin.SecureJoin(p.nodeRoot, p.kubeletDir)
	if err != nil {
		return path
	}
	// The last element is left unresolved, because it may be a mount whose server does not answer.
	parent, err := securejoin.SecureJoin(p.nodeRoot, filepath.Dir(path))
	if err != nil || !isBelow(shared, parent+"/") {
		return path
	}
	return filepath.Join(p.kubeletDir, strings.TrimPrefix(parent, shared), filepath.Base(path))
}

// mountPoint is translate for a path that is to be mounted on. It refuses one where the node would not see the mount.
func (p Paths) mountPoint(path string) (string, error) {
	own := p.translate(path)
	if p.kubeletDir == "" {
		return own, nil
	}
	if !isBelow(p.kubeletDir, own) {
		return "", status.Errorf(codes.FailedPrecondition,
			"the kubelet asks for a mount outside %s, where the pod would not get its volume. Install Keelson with --kubelet-dir=%s (the chart's value kubeletDir). The path is %s",
			p.kubeletDir, kubeletDirOf(path), path)
	}
	// The kubelet makes the parent. If the agent does not find it there, the two see different folders.
	shared, sharedErr := filepath.EvalSymlinks(p.kubeletDir)
	parent, parentErr := filepath.EvalSymlinks(filepath.Dir(own))
	if sharedErr != nil || parentErr != nil || !isBelow(shared, parent+"/") {
		return "", status.Errorf(codes.FailedPrecondition,
			"the agent does not see the kubelet's folder %s, so the pod would not get its volume. Keelson's --kubelet-dir (the chart's value kubeletDir) is %s; it must be the kubelet's --root-dir, and no link inside may lead out of it",
			filepath.Dir(path), p.kubeletDir)
	}
	return own, nil
}

// kubeletDirOf returns the kubelet's --root-dir, given a staging or target path.
func kubeletDirOf(path string) string {
	for _, inside := range []string{"/plugins/kubernetes.io/csi/", "/pods/"} {
		if i := strings.LastIndex(path, inside); i > 0 {
			return path[:i]
		}
	}
	return "THE-KUBELETS-ROOT-DIR"
}
