package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// ANSI colours.
const (
	red    = "31"
	green  = "32"
	yellow = "33"
	bold   = "1"
)

// printer writes wrapped text for a person.
type printer struct {
	out      io.Writer
	width    int
	terminal bool
	destination
}

func newPrinter(out io.Writer) *printer {
	p := &printer{out: out, width: 80}
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			p.width = min(max(width, 40), 120)
			p.terminal = true
		}
	}
	return p
}

func (p *printer) paint(colour, s string) string {
	if colour == "" || !p.terminal || os.Getenv("NO_COLOR") != "" {
		return s
	}
	return "\x1b[" + colour + "m" + s + "\x1b[0m"
}

func (p *printer) say(format string, args ...any) { p.wrap("", "", "", fmt.Sprintf(format, args...)) }

func (p *printer) blank() { _, _ = fmt.Fprintln(p.out) }

// wrap writes a paragraph. Its first line starts with first, in a colour, and the others with rest.
func (p *printer) wrap(colour, first, rest, paragraph string) {
	line := p.paint(colour, first)
	used := utf8.RuneCountInString(first)
	empty := true
	for word := range strings.FieldsSeq(text.Line(paragraph)) {
		length := utf8.RuneCountInString(word)
		if !empty && used+1+length > p.width {
			_, _ = fmt.Fprintln(p.out, line)
			line = rest
			used = utf8.RuneCountInString(rest)
			empty = true
		}
		if !empty {
			line += " "
			used++
		}
		line += word
		used += length
		empty = false
	}
	_, _ = fmt.Fprintln(p.out, line)
}

// advise writes a purpose and its command.
func (p *printer) advise(indent, purpose, command string) {
	if command == "" {
		p.wrap("", indent, indent, purpose+".")
		return
	}
	p.wrap("", indent, indent, purpose+":")
	p.command(indent+"  ", command)
}

// command writes a command. It is never wrapped, so that it can be pasted.
func (p *printer) command(indent, command string) {
	_, _ = fmt.Fprintln(p.out, indent+p.paint(bold, text.Line(p.point(command))))
}

// explain writes the lines of a verdict, which the server sends as warnings.
func (p *printer) explain(indent string, lines []text.Advice) {
	for _, line := range lines {
		if line.Command == "" {
			p.wrap("", indent, indent, line.Text)
		} else {
			p.advise(indent, line.Text, line.Command)
		}
	}
}
