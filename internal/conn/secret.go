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

// read returns the secret, without the line ending that editors add to a file.
func (s secret) read() (string, error) {
	if s.file == "" {
		if value := os.Getenv(s.variable); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("a secret is missing: pass %s or set %s", s.flag, s.variable)
	}
	content, err := readAtMost(s.file, maxSecretBytes+1)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		// The path is left out: it may be the secret itself, passed by mistake.
		err = pathErr.Err
	}
	value := strings.TrimRight(string(content), "\r\n")
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read the file that %s names: %w", s.flag, err)
	case len(content) > maxSecretBytes:
		return "", fmt.Errorf("the file that %s names is larger than %d bytes", s.flag, maxSecretBytes)
	case value == "":
		return "", fmt.Errorf("the file that %s names is empty", s.flag)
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
