package conn

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

const (
	passwordVariable     = "LOCKSTEP_SASL_PASSWORD"
	tokenVariable        = "LOCKSTEP_SASL_TOKEN"
	clientSecretVariable = "LOCKSTEP_OAUTH_CLIENT_SECRET"

	maxSecretBytes = 64 << 10
)

// A secret says where to find one: in the file that a flag names, or else in an environment variable.
type secret struct {
	flag, file, variable string
}

func (s secret) read() (string, error) {
	if s.file != "" {
		value, err := ReadSecret(s.file)
		if err != nil {
			return "", fmt.Errorf("%s: %w", s.flag, err)
		}
		return value, nil
	}
	if value := os.Getenv(s.variable); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("a secret is missing: pass %s or set %s", s.flag, s.variable)
}

// ReadSecret returns the secret in a file of up to 64 KiB, without the line ending that editors add.
// An error leaves out the path, which may be the secret itself, passed by mistake.
func ReadSecret(path string) (string, error) {
	content, err := readAtMost(path, maxSecretBytes+1)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	value := strings.TrimRight(string(content), "\r\n")
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read the file: %w", err)
	case len(content) > maxSecretBytes:
		return "", fmt.Errorf("the file is larger than %d bytes", maxSecretBytes)
	case value == "":
		return "", errors.New("the file is empty")
	}
	return value, nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}
