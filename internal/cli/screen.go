package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/charmbracelet/lipgloss"
	"golang.org/x/term"
)

type tone int

const (
	normal tone = iota
	strong
	faint
	good
	warning
	bad
)

// span is text that may have come from the cluster. A screen prints nothing else, and cleans each one.
type span struct {
	text string
	tone tone
}

func plain(text string) span { return span{text: text} }

func plainf(format string, args ...any) span { return plain(fmt.Sprintf(format, args...)) }

// screen writes for a person. After a failed write it does nothing, and err has the cause.
type screen struct {
	out    io.Writer
	styles map[tone]lipgloss.Style
	// width and height are zero unless the output is a terminal, so that a pipe gets each message on one line.
	width, height int
	indent        string
	err           error
}

func newScreen(out io.Writer) *screen {
	s := &screen{out: out}
	if fd, ok := terminal(out); ok {
		base := lipgloss.NewRenderer(out).NewStyle()
		s.styles = map[tone]lipgloss.Style{
			strong:  base.Bold(true),
			faint:   base.Faint(true),
			good:    base.Foreground(lipgloss.Color("2")),
			warning: base.Foreground(lipgloss.Color("3")),
			bad:     base.Foreground(lipgloss.Color("1")),
		}
		if width, height, err := term.GetSize(fd); err == nil {
			s.width, s.height = width, height
		}
	}
	return s
}

func (s *screen) isTerminal() bool { return s.styles != nil }

// draft returns what draw would print.
func (s *screen) draft(draw func(*screen)) string {
	var text strings.Builder
	draw(&screen{out: &text, styles: s.styles, width: s.width, height: s.height})
	return text.String()
}

// rows counts the terminal's rows that text fills.
func (s *screen) rows(text string) (rows int) {
	for line := range strings.Lines(text) {
		rows++
		if s.width > 0 {
			rows += max(lipgloss.Width(line)-1, 0) / s.width
		}
	}
	return rows
}

func terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func (s *screen) write(text string) {
	if s.err == nil {
		_, s.err = io.WriteString(s.out, text)
	}
}

func (s *screen) render(part span) string {
	text := clean(part.text)
	if style, ok := s.styles[part.tone]; ok {
		return style.Render(text)
	}
	return text
}

func (s *screen) line(parts ...span) {
	var texts []string
	for _, part := range parts {
		if part.text != "" {
			texts = append(texts, s.render(part))
		}
	}
	s.write(strings.TrimRight(s.indent+strings.Join(texts, " "), " ") + "\n")
}

// paragraph prints indented text, folded to the terminal's width.
func (s *screen) paragraph(text string) {
	const inset, narrowest = "    ", 20
	text = clean(text)
	if room := s.width - len(s.indent+inset); room >= narrowest {
		text = lipgloss.NewStyle().Width(room).Render(text)
	}
	for line := range strings.Lines(text) {
		s.write(s.indent + inset + strings.TrimSpace(line) + "\n")
	}
}

func (s *screen) table(header []string, rows [][]span) {
	titles := make([]span, len(header))
	for i, title := range header {
		titles[i] = span{title, faint}
	}
	var cells [][]string
	widths := make([]int, len(header))
	for _, row := range append([][]span{titles}, rows...) {
		texts := make([]string, len(row))
		for i, cell := range row {
			if cell.text == "" {
				cell.text = "-"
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
		s.write(s.indent + strings.Join(texts, "  ") + "\n")
	}
}

// clean keeps a disk's label or a daemon's message from driving the terminal or forging a line.
func clean(text string) string {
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

func size(bytes int64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	amount := float64(bytes)
	for amount >= 1023.95 {
		amount, units = amount/1024, units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + " " + units[0]
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
