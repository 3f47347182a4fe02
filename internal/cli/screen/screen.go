// Package screen writes the command line's output: styled lines and tables for a person, JSON or YAML for a program,
// progress bars, and the question before something is destroyed.
//
// Text from the cluster cannot be trusted with a terminal, so everything is printed as a Span, and each one is cleaned.
package screen

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/lipgloss"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Tone is the style of a Span.
type Tone int

// The tones. The zero Tone has no style.
const (
	Strong Tone = iota + 1
	Faint
	Good
	Warning
	Bad
)

// Span is text that may have come from the cluster.
type Span struct {
	Text string
	Tone Tone
}

// Plain returns text that has no style.
func Plain(text string) Span { return Span{Text: text} }

// Of returns text in this tone.
func (t Tone) Of(text string) Span { return Span{text, t} }

// Plainf is Plain with a format.
func Plainf(format string, args ...any) Span { return Plain(fmt.Sprintf(format, args...)) }

// Screen writes for a person. After a failed write it does nothing, and Err has the cause.
type Screen struct {
	out    io.Writer
	styles map[Tone]lipgloss.Style
	// width and Height are zero unless the output is a terminal, so that a pipe gets each message on one line.
	width, Height int
	Indent        string
	Err           error
}

// New returns a Screen that has styles and a size if out is a terminal.
func New(out io.Writer) *Screen {
	s := &Screen{out: out}
	if fd, ok := Terminal(out); ok {
		base := lipgloss.NewRenderer(out).NewStyle()
		s.styles = map[Tone]lipgloss.Style{
			Strong:  base.Bold(true),
			Faint:   base.Faint(true),
			Good:    base.Foreground(lipgloss.Color("2")),
			Warning: base.Foreground(lipgloss.Color("3")),
			Bad:     base.Foreground(lipgloss.Color("1")),
		}
		if width, height, err := term.GetSize(fd); err == nil {
			s.width, s.Height = width, height
		}
	}
	return s
}

// IsTerminal reports whether a person sees the output as it is written.
func (s *Screen) IsTerminal() bool { return s.styles != nil }

// Draft returns what draw would print.
func (s *Screen) Draft(draw func(*Screen)) string {
	var text strings.Builder
	draw(&Screen{out: &text, styles: s.styles, width: s.width, Height: s.Height})
	return text.String()
}

// Rows counts the terminal's rows that text fills.
func (s *Screen) Rows(text string) (rows int) {
	for line := range strings.Lines(text) {
		rows++
		if s.width > 0 {
			rows += max(lipgloss.Width(line)-1, 0) / s.width
		}
	}
	return rows
}

// Terminal reports whether a stream is a terminal, and returns its descriptor.
func Terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// Write prints text that a Draft has made, or that is otherwise known to be clean.
func (s *Screen) Write(text string) {
	if s.Err == nil {
		_, s.Err = io.WriteString(s.out, text)
	}
}

func (s *Screen) render(part Span) string {
	text := Clean(part.Text)
	if style, ok := s.styles[part.Tone]; ok {
		return style.Render(text)
	}
	return text
}

// Line prints the parts that are not empty, with spaces between them.
func (s *Screen) Line(parts ...Span) {
	var texts []string
	for _, part := range parts {
		if part.Text != "" {
			texts = append(texts, s.render(part))
		}
	}
	s.Write(strings.TrimRight(s.Indent+strings.Join(texts, " "), " ") + "\n")
}

// Paragraph prints indented text, folded to the terminal's width.
func (s *Screen) Paragraph(text string) {
	const inset, narrowest = "    ", 20
	text = Clean(text)
	if room := s.width - len(s.Indent+inset); room >= narrowest {
		text = lipgloss.NewStyle().Width(room).Render(text)
	}
	for line := range strings.Lines(text) {
		s.Write(s.Indent + inset + strings.TrimSpace(line) + "\n")
	}
}

// Table prints rows in columns. An empty cell shows a dash.
func (s *Screen) Table(header []string, rows [][]Span) {
	titles := make([]Span, len(header))
	for i, title := range header {
		titles[i] = Faint.Of(title)
	}
	var cells [][]string
	widths := make([]int, len(header))
	for _, row := range append([][]Span{titles}, rows...) {
		texts := make([]string, len(row))
		for i, cell := range row {
			if cell.Text == "" {
				cell.Text = "-"
			}
			texts[i] = s.render(cell)
			widths[i] = max(widths[i], lipgloss.Width(texts[i]))
		}
		cells = append(cells, texts)
	}
	for _, texts := range cells {
		for i, text := range texts[:len(texts)-1] {
			texts[i] += strings.Repeat(" ", widths[i]-lipgloss.Width(text))
		}
		s.Write(s.Indent + strings.Join(texts, "  ") + "\n")
	}
}

// Clean keeps a disk's label or a daemon's message from driving the terminal or forging a line.
func Clean(text string) string {
	var kept strings.Builder
	gap := false
	for _, r := range text {
		switch {
		case r != ' ' && unicode.IsSpace(r):
			gap = kept.Len() > 0
		case !isControl(r):
			if gap {
				kept.WriteByte(' ')
			}
			gap = false
			kept.WriteRune(r)
		}
	}
	return kept.String()
}

func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// Size writes bytes in the largest binary unit that fits, as in "1.5 GiB".
func Size(bytes int64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	amount := float64(bytes)
	for amount >= 1023.95 {
		amount, units = amount/1024, units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + " " + units[0]
}

// Count writes a number with its noun, as in "1 disk" and "3 disks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Ago gives the age of a time, as in "3h ago".
func Ago(then, now time.Time) string { return duration.HumanDuration(max(now.Sub(then), 0)) + " ago" }
