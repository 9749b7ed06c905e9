package load_test

import (
	"strings"
	"testing"

	"github.com/stork-lite/stork-lite/internal/inspect/load"
)

func TestRedactLineRemovesCredentials(t *testing.T) {
	redactor := load.NewLogRedactor()
	for _, line := range []string{
		"-o user=me,password=hunter2 failed", `{"accessKey": "a hunter2"}`, `msg="{\"token\":\"a hunter2\"}"`, "DB_PASS = 'a hunter2'", "secrets:map[a:b c:hunter2]",
		"Authorization: Bearer hunter2", "redis://:hunter2@host/1", "https://hunter2@host", "root:hunter2@tcp(db:3306)/a", "run --secret-key hunter2", "with password hunter2",
		"https://host/a?sv=1&sig=hunter2", "got eyJhbGciOiJSUzI1NiJ9.hunter2.abc", "AQDhunter2xkZlJbFhAA7Zq0p3Yw9Vn1==", "pass\x1b[0mword=hunter2",
	} {
		actual := redactor.RedactLine(line)
		if strings.Contains(actual, "hunter2") || redactor.RedactLine(actual) != actual {
			t.Errorf("%q became %q, and then %q", line, actual, redactor.RedactLine(actual))
		}
	}
}

func TestRedactLineKeepsTheErrnoAfterAFileNamedLikeALabel(t *testing.T) {
	for _, line := range []string{"/data/.access_key: Permission denied", "open /data/token: read-only file system", "/data/.erlang.cookie: no such file or directory"} {
		if actual := load.NewLogRedactor().RedactLine(line); actual != line {
			t.Errorf("expected %q, actual %q", line, actual)
		}
	}
}

func TestRedactLineKeepsTheError(t *testing.T) {
	const line = `open /var/lib/Data01/some/long/directory/pvc-0123abcd-0123-4567-89ab-0123456789ab: password authentication failed for secret "a"`
	if actual := load.NewLogRedactor().RedactLine("\x1b[31m" + line + "\a\r"); actual != line {
		t.Errorf("expected %q, actual %q", line, actual)
	}
}
