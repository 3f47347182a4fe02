package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
)

// completionTimeout keeps a cluster that is down from freezing the user's shell.
const completionTimeout = 3 * time.Second

type nameSource func(context.Context, client.Reader) ([]string, error)

// complete offers names from the cluster, and none if it cannot have them.
func (c *connection) complete(source nameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
		c.overrides.Timeout = completionTimeout.String()
		api, _, err := c.client()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		names, _ := source(cmd.Context(), api)
		return offer(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(given, name) }), prefix)
	}
}

func offer(names []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool { return name != clean(name) || !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}

// first completes only a command's first argument.
func first(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(given) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, given, prefix)
	}
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	// It fails only for a flag that the program has not declared.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}

func (c *connection) completeFlags(root *cobra.Command) {
	completeFlag(root, "namespace", c.complete(namesIn(&corev1.NamespaceList{})))
	for flag, names := range map[string]func(clientcmdapi.Config) []string{
		"context": func(file clientcmdapi.Config) []string { return slices.Sorted(maps.Keys(file.Contexts)) },
		"cluster": func(file clientcmdapi.Config) []string { return slices.Sorted(maps.Keys(file.Clusters)) },
		"user":    func(file clientcmdapi.Config) []string { return slices.Sorted(maps.Keys(file.AuthInfos)) },
	} {
		completeFlag(root, flag, func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
			file, _ := c.loader().RawConfig()
			return offer(names(file), prefix)
		})
	}
}

var (
	clusterNames = namesIn(&v1alpha1.StorageClusterList{})
	nodeNames    = namesIn(&v1alpha1.NodeAgentList{})
)

func namesIn(empty client.ObjectList) nameSource {
	return func(ctx context.Context, api client.Reader) (names []string, err error) {
		list := empty.DeepCopyObject().(client.ObjectList)
		if err := api.List(ctx, list); err != nil {
			return nil, err
		}
		err = meta.EachListItem(list, func(item runtime.Object) error {
			names = append(names, item.(client.Object).GetName())
			return nil
		})
		return names, err
	}
}

func diskNames(state v1alpha1.DiskState) nameSource {
	return func(ctx context.Context, api client.Reader) (names []string, err error) {
		disks, err := report.Disks(ctx, api, "")
		for _, d := range disks {
			if d.State == state {
				names = append(names, d.Name)
			}
		}
		return names, err
	}
}

func trashNames(ctx context.Context, api client.Reader) (names []string, err error) {
	trash, err := readTrash(ctx, api)
	for _, deleted := range trash {
		names = append(names, deleted.Spec.Volume.Name)
		if claim := claimOf(deleted.Spec.Volume); claim != "" && !slices.Contains(names, claim) {
			names = append(names, claim)
		}
	}
	return names, err
}
