package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-isatty"
)

// progress says on stderr how far a long run has come: in place on a terminal, and elsewhere in a line now and then.
type progress struct {
	out     io.Writer
	inPlace bool
	next    time.Time
	shown   bool
	share   float64
	records int
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out, inPlace: isTerminal(out)}
	p.putOff()
	return p
}

func (p *progress) putOff() { p.next = time.Now().Add(2 * time.Second) }

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

func (p *progress) show(share float64) {
	p.share = share
	p.count(p.records)
}

func (p *progress) count(records int) {
	if p.records = records; time.Now().Before(p.next) {
		return
	}
	var parts []string
	if p.share > 0 {
		parts = append(parts, fmt.Sprintf("%.0f%% done", 100*p.share))
	}
	if p.records > 0 || parts == nil {
		parts = append(parts, humanize.Comma(int64(p.records))+" records so far")
	}
	if p.inPlace {
		fmt.Fprintf(p.out, "\r%s\x1b[K", strings.Join(parts, ", "))
		p.shown, p.next = true, time.Now().Add(time.Second/4)
	} else {
		fmt.Fprintln(p.out, strings.Join(parts, ", "))
		p.next = time.Now().Add(10 * time.Second)
	}
}

// clear makes way for other output.
func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.shown = false
	}
}
