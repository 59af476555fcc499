// Package text words messages, and keeps other people's strings inert inside them.
package text

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:=@,+-]+$`)

// Command joins words into a line that a POSIX shell splits into the same words.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(Line(word), "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// In appends the namespace flag to a command's words, unless the object is cluster-scoped.
func In(namespace string, words ...string) string {
	if namespace != "" {
		words = append(words[:len(words):len(words)], "-n", namespace)
	}
	return Command(words...)
}

// Line replaces what could steer a terminal, or make the API server drop a warning.
func Line(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}

// Clip shortens s to at most limit characters. It cuts the middle, because an error ends with its cause.
func Clip(s string, limit int) string {
	runes := []rune(s)
	if len(runes) <= limit {
		return s
	}
	head := limit / 4
	return string(runes[:head]) + "..." + string(runes[len(runes)-(limit-head-3):])
}

// Count gives "1 object" or "2 objects".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// And gives "a", "a and b" or "a, b and c".
func And(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// Few names the first few items and counts the rest.
func Few(items []string) string {
	const shown = 3
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// Name gives "namespace/name", or the name alone for a cluster-scoped object.
func Name(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}
