//go:build lab || browser

package e2e_test

import (
	"bufio"
	"context"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"keelson.dev/keelson/internal/cli"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save pictures of the console")

// startConsole runs `keelson ui` until stop is called or the test ends.
func startConsole(t *testing.T, kubeconfig string) (url string, stop func()) {
	ctx, stop := context.WithCancel(t.Context())
	said, out := io.Pipe()
	go func() {
		cli.Run(ctx, []string{"ui", "--port", "0", "--kubeconfig", kubeconfig}, cli.Streams{Out: out, Err: out})
		out.CloseWithError(nil)
	}()
	line, err := bufio.NewReader(said).ReadString('\n')
	if url = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(line); url == "" {
		t.Fatalf("keelson ui said %q: %v", line, err)
	}
	return url, stop
}

// tab is a page in Chromium.
type tab struct {
	*testing.T
	ctx context.Context

	lock sync.Mutex
	// faults are the page's errors, and its requests to anywhere but the console.
	faults []string
}

func chromium(t *testing.T) string {
	if _, err := exec.LookPath("chromium"); err != nil {
		if out, err := exec.Command("../../hack/packages.sh", "chromium", "fonts-dejavu-core").CombinedOutput(); err != nil {
			t.Fatalf("installing Chromium: %v\n%s", err, out)
		}
	}
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func openTab(t *testing.T, url string) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium(t)), chromedp.DisableGPU, chromedp.StartTimeout(3*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stopBrowser() })
	p := &tab{T: t, ctx: ctx}
	p.do(chromedp.EmulateViewport(1360, 900))
	p.must(chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(sent.Request.URL, url) {
			p.fault("a request to " + sent.Request.URL)
		}
	}))
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err == nil {
				p.fault(message.Text)
			}
		}
	}()
	p.do(chromedp.Navigate(url))
	return p
}

func (p *tab) fault(text string) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.faults = append(p.faults, text)
}

func (p *tab) hadNoFault() {
	p.Helper()
	p.lock.Lock()
	defer p.lock.Unlock()
	if len(p.faults) > 0 {
		p.Errorf("the page had faults: %q", p.faults)
	}
}

func (p *tab) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	p.must(chromedp.Do(p.ctx, steps...))
}

func (p *tab) press(keys string) { p.Helper(); p.do(chromedp.KeyEvent(keys)) }

// slash is one event, as from a keyboard. KeyEvent sends the character apart, where no handler can stop it.
func (p *tab) slash() {
	p.Helper()
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	p.must(err)
}

// has waits until an expression's value, as text, matches every pattern.
func (p *tab) has(expression string, patterns ...string) {
	p.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for _, pattern := range patterns {
		for {
			got, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
			if err == nil && regexp.MustCompile(pattern).MatchString(got) {
				break
			}
			if time.Now().After(deadline) {
				p.picture("failure")
				p.Fatalf("%s does not match %q: %v\n%.3000s", expression, pattern, err, got)
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
}

func (p *tab) shows(selector string, patterns ...string) {
	p.Helper()
	p.has("document.querySelector('"+selector+"')?.innerText.replace(/\\s+/g, ' ')", patterns...)
}

func (p *tab) holds(selector, count string) {
	p.Helper()
	p.has("document.querySelectorAll('"+selector+"').length", "^"+count+"$")
}

func (p *tab) prefer(scheme string) {
	p.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	p.must(err)
}

func (p *tab) picture(name string) {
	p.Helper()
	if *screenshots != "" {
		png, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
		p.must(err)
		p.must(os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
	}
}
