package setup

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/push"
)

// PushCommand returns `keelson push`.
func PushCommand() *cobra.Command {
	var (
		registry       push.Registry
		from, username string
		passwordStdin  bool
	)
	cmd := &cobra.Command{
		Use:     "push REGISTRY[/PATH]",
		Short:   "Copy the archive's images to a registry",
		Example: "  keelson push registry.example.com/storage",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			registry.Prefix = args[0]
			if (username != "") != passwordStdin {
				return errors.New("give --username and --password-stdin together")
			}
			if from == "" {
				if from, err = archiveImages(); err != nil {
					return err
				}
			}
			images, err := registry.Images(from)
			if err != nil {
				return err
			}
			if passwordStdin {
				if registry.Login, err = readLogin(username, cmd.InOrStdin()); err != nil {
					return err
				}
			}
			return pushAll(cmd, registry, images)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&from, "from", "", "OCI layout that holds the images (default: the folder images of the archive that this program is in)")
	flags.StringVar(&username, "username", "", "user at the registry (default: as stored by docker login)")
	flags.BoolVar(&passwordStdin, "password-stdin", false, "read the user's password or token from standard input")
	flags.BoolVar(&registry.PlainHTTP, "plain-http", false, "allow a registry without TLS")
	return cmd
}

// archiveImages finds the folder from bin/keelson, and from bin/PLATFORM/keelson.
func archiveImages() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	top := filepath.Dir(filepath.Dir(self))
	if filepath.Base(top) == "bin" {
		top = filepath.Dir(top)
	}
	return filepath.Join(top, "images"), err
}

func readLogin(username string, in io.Reader) (*authn.Basic, error) {
	if _, ok := screen.Terminal(in); ok {
		return nil, errors.New("a terminal would show the password: pipe it in")
	}
	// Some registries take a whole key file as the password.
	const longest = 64 << 10
	text, err := io.ReadAll(io.LimitReader(in, longest+1))
	password := strings.TrimRight(string(text), "\r\n")
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the password: %w", err)
	case password == "" || len(text) > longest:
		return nil, errors.New("standard input must hold a password of at most 64 KiB")
	}
	return &authn.Basic{Username: username, Password: password}, nil
}

func pushAll(cmd *cobra.Command, registry push.Registry, images []push.Image) error {
	s := screen.New(cmd.OutOrStdout())
	var next []screen.Span
	for _, image := range images {
		s.Line(screen.Plainf("Pushing %s", image.Tag))
		bar := s.StartProgress(image.Name)
		err := registry.Push(cmd.Context(), image, bar.Set)
		bar.Stop()
		if err != nil {
			return err
		}
		if strings.HasPrefix(image.Name, "keelson:") {
			next = append(next, screen.Plain("keelson install --image "+image.Pinned()))
		} else {
			next = append(next, screen.Plain("a StorageCluster's spec.image: "+image.Pinned()))
		}
	}
	s.Line(screen.Good.Of("Pushed."), screen.Plain("Next:"))
	s.Indent = "  "
	for _, step := range next {
		s.Line(step)
	}
	return s.Err
}
