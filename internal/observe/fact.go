// Package observe keeps "not known" apart from "not there".
package observe

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// State is the outcome of a live read.
type State int

// Unobserved is the zero value, so a read that was never made proves nothing.
const (
	Unobserved State = iota
	Absent
	Present
)

func (s State) String() string {
	return [...]string{"unobserved", "absent", "present"}[s]
}

// MarshalText gives the state's name in JSON and YAML.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Fact is a state with what was seen, or with why nothing could be.
type Fact struct {
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"`
}

// Get classifies the error of a live GET of one object.
func Get(err error) Fact {
	switch {
	case err == nil:
		return Fact{State: Present}
	case apierrors.IsNotFound(err):
		return Fact{State: Absent}
	}
	return Failed(err)
}

// Failed is the fact that a failed read leaves.
func Failed(err error) Fact {
	return Fact{State: Unobserved, Reason: Cause(err)}
}

// Cause words an error for users, with the HTTP status where there is one.
func Cause(err error) string {
	var status apierrors.APIStatus
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "timed out"
	case errors.As(err, &status):
		return fmt.Sprintf("HTTP %d: %v", status.Status().Code, err)
	}
	return err.Error()
}

// IsConversionFailure reports whether the API server failed to convert a stored object, which
// proves that there is one. The API server gives this failure no reason code, only its text.
func IsConversionFailure(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && strings.Contains(status.Status().Message, "conversion webhook for ")
}

// Reason is Cause without the API server's message, which can quote an object's content.
func Reason(err error) string {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return fmt.Sprintf("HTTP %d %s", status.Status().Code, status.Status().Reason)
	}
	return Cause(err)
}

// IsUnlistedVersion reports whether a read failed on an object that is stored in a version which its
// CRD no longer lists. This too has only its text.
func IsUnlistedVersion(err error) bool {
	return err != nil && strings.Contains(err.Error(), "request to convert CR from an invalid group/version")
}
