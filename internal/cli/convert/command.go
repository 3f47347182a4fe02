package convert

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/screen"
)

const (
	makesNew     = "The result makes new, empty storage, on blank disks. To keep the data of a running Rook cluster, use `keelson takeover rook`."
	usesExternal = "The result uses the external Ceph as it is. The volumes that ceph-csi has made there stay with ceph-csi."
)

// outcomeOf says what applying the objects does about the data that the user has.
func outcomeOf(objects []manifests.Object) (sentences []string) {
	var own, external bool
	for _, object := range objects {
		if cluster, ok := object.(*v1alpha1.StorageCluster); ok {
			isExternal := cluster.Spec.Ceph.External != nil
			own, external = own || !isExternal, external || isExternal
		}
	}
	if external {
		sentences = append(sentences, usesExternal)
	}
	if own || !external {
		sentences = append(sentences, makesNew)
	}
	return sentences
}

// Command returns `keelson convert`.
func Command() *cobra.Command {
	var output screen.Format
	var options Options
	var directorySize string
	var verbose bool
	cmd := &cobra.Command{
		Use:   "convert FILE...",
		Short: "Print Keelson manifests for those of Rook, EdgeFS or Quartermaster",
		Long: "Print Keelson manifests for those of Rook, EdgeFS or Quartermaster, or for the values of Rook's cluster chart.\n" +
			"Give all of a cluster's files at once, or - for standard input. What needs a decision is listed on standard error.\n\n" +
			"This converts manifests, and no data. To keep the data of a running Rook cluster, use `keelson takeover rook`.",
		Example: "  keelson convert cluster.yaml pool.yaml storageclass.yaml > keelson.yaml\n  helm get manifest -n rook-ceph rook-ceph-cluster | keelson convert -",
		Args:    cobra.MinimumNArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return manifests.Extensions, cobra.ShellCompDirectiveFilterFileExt
		},
		RunE: func(cmd *cobra.Command, files []string) (err error) {
			if options.DirectorySize, err = input.ParseAmount(directorySize); err != nil {
				return fmt.Errorf("--directory-size: %w", err)
			}
			defer manifests.LimitMemory()()
			documents, err := manifests.ReadFiles(cmd, files)
			if err != nil {
				return err
			}
			result, err := Convert(cmd.Context(), documents, options)
			if err != nil {
				return err
			}
			s := screen.New(cmd.ErrOrStderr())
			if refusals := showNotes(s, result.Notes, verbose || result.Recognised == 0); refusals > 0 {
				return fmt.Errorf("nothing is printed, because of %s above", screen.Count(refusals, "error"))
			}
			if result.Recognised == 0 {
				return errors.New("the input has nothing that can be converted; see `keelson convert --help`")
			}
			for _, sentence := range outcomeOf(result.Objects) {
				s.Line(screen.Strong.Of(sentence))
			}
			return manifests.Print(cmd, output, result.Objects)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Image, "image", "", "image of every StorageCluster (default the input's Ceph image, or the chart's, or else the lab's)")
	flags.StringVar(&options.Cluster, "cluster", "", "StorageCluster of objects whose cluster is not in the input (default their namespace)")
	flags.StringVar(&directorySize, "directory-size", "10Gi", "size of directories that have none")
	flags.BoolVar(&verbose, "verbose", false, "also print the notes that need no decision")
	output.AddTo(cmd)
	return cmd
}

// showNotes puts the weightiest last, where they are seen.
func showNotes(s *screen.Screen, notes []input.Note, verbose bool) (refusals int) {
	show := func(weight input.Weight, label ...screen.Span) (count int) {
		for _, note := range notes {
			if note.Weight != weight {
				continue
			}
			if count++; verbose || weight != input.Detail {
				s.Line(append(label, screen.Plain(note.String()))...)
			}
		}
		return count
	}
	details := show(input.Detail)
	show(input.Decision, screen.Strong.Of("decide:"))
	if details > 0 && !verbose {
		s.Line(screen.Plainf("Not shown: %s about what needs no decision. To see every note, add --verbose.", screen.Count(details, "note")))
	}
	return show(input.Refusal, screen.Bad.Of("error:"))
}
