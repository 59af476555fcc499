package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// IgnoreNotFound drops the error for an object that is gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Existence is the fact that the error of a live GET of one object shows.
func Existence(err error) model.Fact {
	switch {
	case err == nil:
		return model.Fact{State: model.Present}
	case apierrors.IsNotFound(err):
		return model.NotFound()
	}
	return Unobserved(err)
}

// Unobserved is the fact that a failed read leaves.
func Unobserved(err error) model.Fact {
	return model.Fact{State: model.Unobserved, Reason: Cause(err), PublicReason: PublicCause(err), Passing: IsPassing(err)}
}

// IsPassing reports whether the same request may well succeed in a moment.
func IsPassing(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		code := int(status.Status().Code)
		return code == http.StatusTooManyRequests || code > http.StatusInternalServerError
	}
	var network net.Error
	return errors.As(err, &network) || errors.Is(err, ErrWatchBroken)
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

// PublicCause is Cause without the API server's message, which can name an object or quote its content.
func PublicCause(err error) string {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status.Status().Code, status.Status().Reason))
	}
	return Cause(err)
}

// IsConversionFailure reports whether the API server failed to convert a stored object, which
// proves that there is one. The API server gives this failure no reason code, only its text.
func IsConversionFailure(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && strings.Contains(status.Status().Message, "conversion webhook for ")
}

// IsUnlistedVersion reports whether a read failed on an object that is stored in a version which its
// CRD no longer lists. This too has only its text.
func IsUnlistedVersion(err error) bool {
	return err != nil && strings.Contains(err.Error(), "request to convert CR from an invalid group/version")
}
