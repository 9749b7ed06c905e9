package view

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text gives content as UTF-8 with no byte order mark.
func Text(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}
