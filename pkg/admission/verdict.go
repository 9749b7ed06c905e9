package admission

import (
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Verdict is a handler's answer. The zero value allows the request unchanged.
type Verdict struct {
	// Refusal, if set, is what the user is told. Patch is then ignored.
	Refusal  *metav1.Status
	Patch    []Operation
	Warnings []string
}

// Allow admits the request, with the given changes if any.
func Allow(patch ...Operation) Verdict {
	return Verdict{Patch: patch}
}

// Warn admits the request unchanged, and shows the user a message.
func Warn(format string, args ...any) Verdict {
	return Verdict{Warnings: []string{fmt.Sprintf(format, args...)}}
}

// Forbid refuses a request that breaks a policy, with code 403.
func Forbid(format string, args ...any) Verdict {
	return Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, fmt.Sprintf(format, args...))
}

// Malformed refuses with code 400, because a part of the request, such as "object", cannot be read.
func Malformed(part string, err error) Verdict {
	return Refuse(http.StatusBadRequest, metav1.StatusReasonBadRequest, fmt.Sprintf("cannot read %s: %v", part, err))
}

// Fail refuses with code 500, for a failure that is not the user's.
func Fail(err error) Verdict {
	return Refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError, err.Error())
}

// Refuse refuses with any code and reason.
func Refuse(code int32, reason metav1.StatusReason, message string) Verdict {
	return Verdict{Refusal: &metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}
