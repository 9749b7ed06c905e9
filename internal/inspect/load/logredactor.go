package load

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/stork-lite/stork-lite/internal/inspect/printer"
)

const (
	// labeledSecretPattern matches a value after a name that suggests a credential. Each alternative has one group: what precedes the value.
	labeledSecretPattern = `(?i)(?:(\b(?:bearer|basic) |` +
		`(?:pass(?:word|wd|phrase)?|pwd|secrets?|token|key|credentials?|auth|authorization|cookie|signature|\bsig)\\*["']?\s*(?:=>|[=:])\s*(?:(?:bearer|basic) )?|` +
		`\bmysql\w* (?:\S+ )*?-p|\bredis-cli (?:\S+ )*?-a |:thin:\w+/|\s--?[\w-]*(?:pass(?:word|wd)?|secret|token|key) |\b(?:password|identified by) )` +
		`(?:\[redacted\]|\\+"[^"]*"|"(?:\\.|[^"\\])*"|'[^']*'|(?:map)?\[[^\]]*\]|\{[^}]*\}|[^\s"']+))`
	// credentialPattern matches a credential in a driver's error, where a colon mostly separates the parts of the error.
	// Each alternative has two groups: what precedes the value, and the value.
	credentialPattern = `(?i)((?:pass(?:word|wd|phrase)?|secret|token|(?:secret|access|api|account)[_-]?key)=)("[^"]*"|'[^']*'|[^\s,;&"']+)|(://)([^\s/@]*:[^\s/@]*)@`
	// userInfoPattern matches the user and password of a URL, or of a data source name.
	userInfoPattern = `(://)[^\s/]*@|[^\s:/"'=]+:[^\s"']+@((?:tcp|unix)?\()`
	// tokenPattern matches a JSON web token, an AWS access key, and any long word that isRandom must check.
	tokenPattern = `eyJ[\w.-]{16,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}|[\w+/]{24,}=*`
	// errnoWords are the first words of the errors that a file operation commonly returns.
	errnoWords   = "permission operation no read-only input/output is not stale disk"
	redactedText = "[redacted]"
)

// LogRedactor makes a line of a log safe to print. It goes by patterns, so a secret in plain prose passes.
type LogRedactor struct{ credentials, colors, labeled, userInfo, tokens, paths *regexp.Regexp }

// NewLogRedactor compiles the patterns.
func NewLogRedactor() *LogRedactor {
	compile := regexp.MustCompile
	return &LogRedactor{compile(credentialPattern), compile(`\x1b\[[\d;]*m`), compile(labeledSecretPattern), compile(userInfoPattern), compile(tokenPattern), compile(`[a-z]{3}/[a-z]{3}.*/|^/[a-z]+/`)}
}

// RedactLine replaces control characters and whatever looks like a credential. Its result is a fixed point.
func (r *LogRedactor) RedactLine(line string) string {
	line = strings.TrimSpace(printer.SanitizeText(r.colors.ReplaceAllString(line, "")))
	line = r.userInfo.ReplaceAllString(line, "${1}"+redactedText+"@${2}")
	line = r.labeled.ReplaceAllStringFunc(line, func(match string) string {
		label := r.labeled.FindStringSubmatch(match)[1]
		// In prose, such as "password authentication failed", a plain word follows.
		if strings.EqualFold(label, "password ") && !strings.ContainsFunc(match, func(r rune) bool { return r != ' ' && !unicode.IsLetter(r) }) {
			return match
		}
		// A file's name can end like a label, and precede the text of an errno.
		if strings.HasSuffix(label, ": ") && slices.Contains(strings.Fields(errnoWords), strings.ToLower(match[len(label):])) {
			return match
		}
		return label + redactedText
	})
	return r.tokens.ReplaceAllStringFunc(line, func(word string) string {
		if isRandom(word) && !r.paths.MatchString(word) || strings.HasPrefix(word, "eyJ") || strings.HasPrefix(word, "AKIA") || strings.HasPrefix(word, "ASIA") {
			return redactedText
		}
		return word
	})
}

// ReplaceCredentials returns text with replace applied to each value that credentialPattern matches.
func (r *LogRedactor) ReplaceCredentials(text string, replace func(string) string) string {
	if !strings.ContainsAny(text, "=@") {
		return text
	}
	return r.credentials.ReplaceAllStringFunc(text, func(match string) string {
		groups := r.credentials.FindStringSubmatch(match)
		if groups[1] != "" {
			return groups[1] + replace(groups[2])
		}
		return groups[3] + replace(groups[4]) + "@"
	})
}

// IsRuntimeFailure reports whether a container that terminated for reason never started.
func IsRuntimeFailure(reason string) bool {
	return reason == "StartError" || reason == "ContainerCannotRun"
}

// RedactTermination applies RedactLine to each line of a container's termination message, which may be the end of its log.
// It returns the runtime's own message unchanged.
func (r *LogRedactor) RedactTermination(reason, message string) string {
	if IsRuntimeFailure(reason) {
		return message
	}
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		lines[i] = r.RedactLine(line)
	}
	return strings.Join(lines, "\n")
}

// isRandom reports whether word has a digit and letters of both cases, as base64 has, or is a hexadecimal number.
func isRandom(word string) bool {
	return strings.ContainsFunc(word, unicode.IsDigit) && strings.ContainsFunc(word, unicode.IsUpper) && strings.ContainsFunc(word, unicode.IsLower) ||
		strings.Trim(word, "0123456789abcdefABCDEF") == ""
}
