package cli

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/lipgloss"
)

const (
	barWidth  = 20
	eraseLine = "\r\x1b[K"
)

func meter(part, whole int64) string {
	filled := 0
	if whole > 0 {
		filled = min(max(int(float64(part)/float64(whole)*barWidth+0.5), 0), barWidth)
	}
	return strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled)
}

// progress is a bar on a terminal's last line. Elsewhere it draws nothing. Until it is stopped, the screen
// must be written only through say.
type progress struct {
	screen *screen
	label  string
	start  time.Time
	quit   chan struct{}
	drawer sync.WaitGroup

	lock        sync.Mutex
	done, total int64
}

func (s *screen) startProgress(label string) *progress {
	p := &progress{screen: s, label: label, start: time.Now(), quit: make(chan struct{})}
	if s.isTerminal() {
		p.drawer.Go(p.animate)
	}
	return p
}

func (p *progress) animate() {
	ticks := time.NewTicker(100 * time.Millisecond)
	defer ticks.Stop()
	for frame := 0; ; frame++ {
		select {
		case <-p.quit:
			p.screen.write(eraseLine)
			return
		case <-ticks.C:
			p.draw(frame)
		}
	}
}

func (p *progress) draw(frame int) {
	p.lock.Lock()
	defer p.lock.Unlock()
	at := frame % barWidth
	bar := strings.Repeat("░", at) + "█" + strings.Repeat("░", barWidth-1-at)
	if p.total > 0 {
		bar = fmt.Sprintf("%s %3d%%", meter(p.done, p.total), p.done*100/p.total)
	}
	text := fmt.Sprint(p.label, " ", bar, " ", time.Since(p.start).Truncate(time.Second))
	// A line that wraps cannot be erased.
	p.screen.write(eraseLine + lipgloss.NewStyle().MaxWidth(p.screen.width-1).Render(text))
}

func (p *progress) set(done, total int64) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.done, p.total = done, total
}

// Expect adds steps to the work.
func (p *progress) Expect(steps int) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.total += int64(steps)
}

// Advance counts one step as done.
func (p *progress) Advance() {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.done++
}

// say prints a line above the bar.
func (p *progress) say(text string) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.screen.isTerminal() {
		p.screen.write(eraseLine)
	}
	p.screen.line(span{"  " + text, faint})
}

func (p *progress) stop() {
	close(p.quit)
	p.drawer.Wait()
}
