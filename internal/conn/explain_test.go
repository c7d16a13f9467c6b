package conn

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestRunningOutOfDescriptorsIsNotBlamedOnTheBroker(t *testing.T) {
	err := &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", syscall.EMFILE)}
	if cause := networkCause(err); !strings.HasPrefix(cause, "out of file descriptors") {
		t.Errorf("got %q", cause)
	}
}
