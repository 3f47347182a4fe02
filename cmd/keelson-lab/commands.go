package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/image"
)

type action func(l *lab.Lab, ctx context.Context, args []string) error

func newRoot() *cobra.Command {
	root := group("keelson-lab", "Run a multi-node Kubernetes on this machine",
		upCommand(),
		plain("down", "Remove the lab and its disks", (*lab.Lab).Down),
		command("kubeconfig", "Print the path of the lab's kubeconfig", printKubeconfig),
		kubectlCommand(),
		execCommand(),
		group("node", "Switch a node off and on, or cut it off",
			onNode("off", "Cut the node's power", (*lab.Lab).NodeOff),
			onNode("on", "Boot the node", (*lab.Lab).NodeOn),
			onNode("reboot", "Restart a virtual machine in good order", (*lab.Lab).NodeReboot),
			onNode("readdress", "Cut the node's power, and give it its other address", (*lab.Lab).NodeReaddress),
			onNode("cut", "Separate the node from the network", (*lab.Lab).NodeCut),
			onNode("heal", "Connect the node again", (*lab.Lab).NodeHeal),
		),
		group("site", "Switch a site off and on, or cut it off from the other",
			onSite("off", "Cut the power of the site's nodes and control plane", (*lab.Lab).SiteOff),
			onSite("on", "Boot the site", (*lab.Lab).SiteOn),
			onSite("renew", "Destroy the site with its disks, and start a new one", (*lab.Lab).SiteRenew),
			onSite("cut", "Separate the site from the other", (*lab.Lab).SiteCut),
			onSite("heal", "Connect the sites again", (*lab.Lab).SiteHeal),
		),
		group("disk", "Add, enlarge, pull and push disks",
			onDisk("add", "Add a blank disk", (*lab.Lab).DiskAdd),
			command("grow NODE LETTER SIZE", "Enlarge a disk to a size such as 250Gi", growDisk),
			onDisk("pull", "Take a disk out, keeping its bytes", (*lab.Lab).DiskPull),
			onDisk("push", "Put a disk back, under a new kernel name", (*lab.Lab).DiskPush),
			command("move NODE LETTER TO-NODE TO-LETTER", "Put a pulled disk into another node", func(l *lab.Lab, ctx context.Context, args []string) error {
				return l.DiskMove(ctx, args[0], args[1], args[2], args[3])
			}),
		),
		plain("stop-kubernetes", "Kill the control plane, leaving the nodes on", (*lab.Lab).StopKubernetes),
		plain("start-kubernetes", "Start the control plane again", (*lab.Lab).StartKubernetes),
		plain("reset-kubernetes", "Empty the control plane, keeping disks and nodes' files", (*lab.Lab).ResetKubernetes),
		plain("load", "Rebuild Keelson's image and import it into the site's nodes", (*lab.Lab).Load),
		imagesCommand(), exportCommand(), sysrootCommand(),
	)
	root.SilenceErrors, root.SilenceUsage = true, true
	// The flag is read before the command's name too, since kubectl gets all that follows that.
	root.TraverseChildren = true
	root.PersistentFlags().String("site", "a", "the site to act on, in a lab that has two")
	return root
}

func upCommand() *cobra.Command {
	size, sites := lab.DefaultSize, 1
	cmd := plain("up", "Start a fresh lab, in place of any other", func(l *lab.Lab, ctx context.Context) error {
		if size.TwoSites = sites == 2; sites != 1 && sites != 2 {
			return fmt.Errorf("a lab has 1 or 2 sites, not %d", sites)
		}
		return l.Up(ctx, size)
	})
	cmd.Flags().IntVar(&sites, "sites", sites, "number of Kubernetes clusters, each of this size: 1 or 2")
	cmd.Flags().IntVar(&size.Nodes, "nodes", size.Nodes, "number of nodes")
	cmd.Flags().IntVar(&size.Disks, "disks", size.Disks, "number of 10 GiB disks on each node")
	cmd.Flags().BoolVar(&size.IPv6, "ipv6", false, "give nodes and pods IPv6 addresses too")
	cmd.Flags().IntVar(&size.VMs, "vms", 0, "number of nodes, counted from the last, that are virtual machines")
	cmd.Flags().StringVar(&size.Kernel, "kernel", "",
		"Linux in the virtual machines, one of "+strings.Join(image.Kernels(), ", ")+" (default "+image.DefaultKernel+")")
	addSelection(cmd, &size.Images)
	return cmd
}

func imagesCommand() *cobra.Command {
	var selection image.Selection
	cmd := plain("images", "Fetch and build what up needs, and start nothing", func(l *lab.Lab, ctx context.Context) error {
		return l.Images(ctx, selection)
	})
	addSelection(cmd, &selection)
	return cmd
}

func addSelection(cmd *cobra.Command, selection *image.Selection) {
	cephOnly := cmd.Flags().Bool("ceph-only", false, "leave out the images of other storage systems, of the older Ceph and of the tests")
	cmd.PreRun = func(*cobra.Command, []string) {
		if *cephOnly {
			*selection = image.CephOnly
		}
	}
}

func growDisk(l *lab.Lab, ctx context.Context, args []string) error {
	// Sizes are Kubernetes' quantities, and may end in B, as in 250GiB.
	size, err := resource.ParseQuantity(strings.TrimSuffix(args[2], "B"))
	if err != nil {
		return fmt.Errorf("%q is not a size such as 250Gi", args[2])
	}
	return l.DiskGrow(ctx, args[0], args[1], size.Value())
}

func printKubeconfig(l *lab.Lab, _ context.Context, _ []string) error {
	path, err := l.Kubeconfig()
	if err == nil {
		_, err = fmt.Println(path)
	}
	return err
}

func kubectlCommand() *cobra.Command {
	cmd := command("kubectl ARGS", "Run kubectl against the lab", func(l *lab.Lab, _ context.Context, args []string) error {
		kubectl, err := l.Kubectl()
		if err != nil {
			return err
		}
		kubeconfig, err := l.Kubeconfig()
		if err != nil {
			return err
		}
		if err := os.Setenv("KUBECONFIG", kubeconfig); err != nil {
			return err
		}
		return syscall.Exec(kubectl, append([]string{"kubectl"}, args...), os.Environ())
	})
	cmd.Args, cmd.DisableFlagParsing = cobra.ArbitraryArgs, true
	return cmd
}

func execCommand() *cobra.Command {
	cmd := command("exec NODE -- CMD", "Run a command in a node", func(l *lab.Lab, ctx context.Context, args []string) error {
		line := args[1:]
		if line[0] == "--" {
			line = line[1:]
		}
		// The terminal sends its interrupt to the command too, which may want to survive it.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
		ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return l.Exec(ctx, args[0], lab.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, line...)
	})
	cmd.Args = usageUnless(func(count int) bool { return count >= 2 })
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func plain(name, short string, do func(*lab.Lab, context.Context) error) *cobra.Command {
	return command(name, short, func(l *lab.Lab, ctx context.Context, _ []string) error { return do(l, ctx) })
}

func onNode(name, short string, do func(*lab.Lab, context.Context, string) error) *cobra.Command {
	return command(name+" NODE", short, func(l *lab.Lab, ctx context.Context, args []string) error { return do(l, ctx, args[0]) })
}

func onSite(name, short string, do func(*lab.Lab, context.Context) error) *cobra.Command {
	return command(name+" SITE", short, func(l *lab.Lab, ctx context.Context, args []string) error {
		site, err := l.Site(args[0])
		if err != nil {
			return err
		}
		return do(site, ctx)
	})
}

func onDisk(name, short string, do func(*lab.Lab, context.Context, string, string) error) *cobra.Command {
	return command(name+" NODE LETTER", short, func(l *lab.Lab, ctx context.Context, args []string) error {
		return do(l, ctx, args[0], args[1])
	})
}

// command takes as many arguments as use names.
func command(use, short string, do action) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, DisableFlagsInUseLine: true,
		Args: usageUnless(func(count int) bool { return count == strings.Count(use, " ") }),
		RunE: func(cmd *cobra.Command, args []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			l, err := lab.Open(filepath.Dir(self), os.Stderr)
			if err == nil {
				l, err = l.Site(cmd.Root().Flag("site").Value.String())
			}
			if err != nil {
				return err
			}
			return do(l, cmd.Context(), args)
		},
	}
}

// group runs, only to print its help, because cobra otherwise lets an unknown subcommand succeed.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

func usageUnless(ok func(count int) bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if !ok(len(args)) {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
