package takeover

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/cli/takeover/rook"
)

// showProposal returns an error if there is an obstacle. Only the manifests go to the standard output.
func showProposal(cmd *cobra.Command, out *screen.Screen, plan *rook.Proposal, withManifests bool) error {
	var taken, daemons []string
	for _, object := range plan.Manifests() {
		taken = append(taken, object.GetObjectKind().GroupVersionKind().Kind+" "+object.GetName())
	}
	for _, d := range plan.Daemons {
		daemons = append(daemons, d.String())
	}
	if len(daemons) > 0 {
		taken = append(taken, "The daemons, in this order: "+strings.Join(daemons, ", "))
	}
	showList(out, screen.Strong, "Keelson would run", append(taken, plan.Kept...))
	showList(out, screen.Warning, "Not carried over", plan.Losses)
	showList(out, screen.Bad, "Obstacles", plan.Obstacles)
	if len(plan.Obstacles) > 0 {
		return fmt.Errorf("%s in the way, and nothing has been changed", screen.Count(len(plan.Obstacles), "obstacle"))
	}
	if !withManifests {
		return out.Err
	}
	return manifests.Print(cmd, "", plan.Manifests())
}

func showList(out *screen.Screen, tone screen.Tone, title string, items []string) {
	if len(items) == 0 {
		return
	}
	out.Line(tone.Of(title))
	for _, item := range items {
		out.Paragraph("- " + item)
	}
	out.Line()
}
