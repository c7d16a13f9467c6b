package conn

import (
	"crypto/tls"
	"errors"
	"net"
	"regexp"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// Explain wraps a failure to reach, trust or log in to a cluster, or a denial by its ACLs, in one line that names the
// cause and what to check. Other errors, nil and errors that are already explained are returned as they are.
func Explain(err error) error {
	if _, done := errors.AsType[*explainedError](err); done {
		return err
	}
	if d := diagnose(err); d.cause != "" {
		return &explainedError{d.cause, err}
	}
	return err
}

// Refused reports whether err is a failure of authentication, TLS verification or authorization, which retrying cannot
// mend. A connection that is merely closed is no refusal, even if a setting is the likely cause: a broker that is
// restarting looks the same.
func Refused(err error) bool { return diagnose(err).refused }

type explainedError struct {
	cause string
	err   error
}

func (e *explainedError) Error() string { return e.cause + ": " + termtext.Safe(e.err.Error()) }
func (e *explainedError) Unwrap() error { return e.err }

type diagnosis struct {
	cause   string
	refused bool
}

var refusals = []struct {
	err   error
	cause string
}{
	{kerr.SaslAuthenticationFailed, "the broker refused the login (check --sasl-username and the password, or the token and --oauth-extensions)"},
	{kerr.UnsupportedSaslMechanism, "the broker does not offer this SASL mechanism (check --sasl-mechanism)"},
	{kerr.IllegalSaslState, "the broker expects no SASL login on this port (check --brokers and --sasl-mechanism)"},
	{kerr.TopicAuthorizationFailed, "the cluster's ACLs deny this user access to a topic"},
	{kerr.GroupAuthorizationFailed, "the cluster's ACLs deny this user access to the group"},
	{kerr.TransactionalIDAuthorizationFailed, "the cluster's ACLs deny this user access to the transactional id"},
	{kerr.ClusterAuthorizationFailed, "the cluster's ACLs deny this user an operation on the cluster"},
	{errClientRefused, "no token was granted (check --oauth-client-id, its secret and --oauth-scopes)"},
}

func diagnose(err error) diagnosis {
	if err == nil {
		return diagnosis{}
	}
	if d := diagnoseIAM(err); d.cause != "" {
		return d
	}
	for _, r := range refusals {
		if errors.Is(err, r.err) {
			return diagnosis{r.cause, true}
		}
	}
	if cause := tlsCause(err); cause != "" {
		return diagnosis{cause, true}
	}
	return diagnosis{cause: networkCause(err)}
}

// refusingAlert leaves out alerts such as "internal error", which may pass.
var refusingAlert = regexp.MustCompile(`certificate|handshake failure|access denied|protocol version`)

func tlsCause(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the broker's certificate is not trusted (check --tls-ca-file and --tls-server-name)"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "the broker does not speak TLS on this port (check --brokers and --tls)"
	}
	// crypto/tls exports no type for an alert that it receives, nor kgo for one that it reads in plaintext.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && refusingAlert.MatchString(op.Err.Error()) {
		return "the broker refused the TLS handshake (check the client certificate: --tls-cert-file and --tls-key-file)"
	}
	if strings.Contains(err.Error(), "plaintext connection speaking to a tls endpoint") {
		return "the broker expects TLS on this port (pass --tls)"
	}
	return ""
}

func networkCause(err error) string {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return "out of file descriptors (raise the limit, as with ulimit -n or LimitNOFILE)"
	}
	if _, ok := errors.AsType[*kgo.ErrFirstReadEOF](err); ok {
		return "the broker hung up (check that --tls and --sasl-mechanism match its port)"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return "cannot reach a broker (check --brokers, and that it is running)"
	}
	return ""
}
