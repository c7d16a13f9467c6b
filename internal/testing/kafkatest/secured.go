package kafkatest

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/internal/conn"
)

// The one user of a secured cluster, under every mechanism. It has no ACLs until it is granted some.
const (
	User      = "alice"
	Principal = "User:" + User
	Password  = "correct-horse-battery"
)

// A SecuredCluster is Apache Kafka with an authorizer. Its embedded Cluster acts as a superuser, in plaintext.
type SecuredCluster struct {
	*Cluster
	Certificates
	SASLAddr      string // SASL_SSL with PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER
	MutualTLSAddr string
	PasswordFile  string
}

const securedProperties = `
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s,SASL_SSL://%[3]s,SSL://%[4]s
advertised.listeners=PLAINTEXT://%[1]s,SASL_SSL://%[3]s,SSL://%[4]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
ssl.keystore.type=PEM
ssl.keystore.location=%[5]s
ssl.truststore.type=PEM
ssl.truststore.location=%[6]s
listener.name.ssl.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config=%[7]s.plain.PlainLoginModule required user_%[8]s="%[9]s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=%[7]s.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=%[7]s.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=%[7]s.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
`

// Secured starts a broker for the test with scripts/kafka.sh, which takes some seconds.
// It skips the test unless LOCKSTEP_TEST_TOOLS is 1.
func Secured(t testing.TB) *SecuredCluster {
	t.Helper()
	if os.Getenv("LOCKSTEP_TEST_TOOLS") != "1" {
		t.Skip("starts Apache Kafka, which needs Java and Maven: set LOCKSTEP_TEST_TOOLS=1")
	}
	port := ReservePorts(t, 4)
	s := &SecuredCluster{
		Certificates:  NewCertificates(t),
		SASLAddr:      loopback(port + 2),
		MutualTLSAddr: loopback(port + 3),
		PasswordFile:  File(t, Password+"\n"),
	}
	properties := File(t, fmt.Sprintf(securedProperties, loopback(port), loopback(port+1), s.SASLAddr, s.MutualTLSAddr,
		s.BrokerFile, s.CAFile, "org.apache.kafka.common.security", User, Password))
	name := fmt.Sprint("secured-", port)
	t.Cleanup(func() { kafkaScript(t, nil, "stop", name) })
	kafkaScript(t, []string{"KAFKA_PROPERTIES=" + properties, "KAFKA_HEAP=512m"}, "start", name, strconv.Itoa(port))
	s.Cluster = connect(t, []string{loopback(port)})
	s.addSCRAMUser(kadm.ScramSha256)
	s.addSCRAMUser(kadm.ScramSha512)
	return s
}

func (s *SecuredCluster) addSCRAMUser(mechanism kadm.ScramMechanism) {
	s.t.Helper()
	ctx := s.Context()
	altered, err := s.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: User, Mechanism: mechanism, Iterations: 4096, Password: Password}})
	if err = errors.Join(err, altered.Error()); err != nil {
		s.t.Fatalf("add a SCRAM user: %v", err)
	}
	settings := s.Settings()
	settings.SASLMechanism = mechanism.String()
	client, err := settings.Client()
	if err != nil {
		s.t.Fatal(err)
	}
	defer client.Close()
	Eventually(s.t, Timeout, func() error { return client.Ping(ctx) })
}

// Settings returns the settings that log in as [User], with SCRAM over TLS.
func (s *SecuredCluster) Settings() *conn.Settings {
	return &conn.Settings{
		Brokers: []string{s.SASLAddr}, TLSCAFile: s.CAFile,
		SASLMechanism: "SCRAM-SHA-512", SASLUsername: User, SASLPasswordFile: s.PasswordFile,
	}
}

// Flags returns the same settings as arguments for a worker or a command.
func (s *SecuredCluster) Flags() []string {
	return []string{
		"--brokers", s.SASLAddr, "--tls-ca-file", s.CAFile,
		"--sasl-mechanism", "SCRAM-SHA-512", "--sasl-username", User, "--sasl-password-file", s.PasswordFile,
	}
}

// Grant allows [User] the operations on the resources that acls names, and waits until the broker knows it.
func (s *SecuredCluster) Grant(acls *kadm.ACLBuilder) {
	s.t.Helper()
	ctx := s.Context()
	created, err := s.Admin.CreateACLs(ctx, acls.Allow(Principal).AllowHosts("*"))
	for _, acl := range created {
		err = errors.Join(err, acl.Err)
	}
	if err != nil {
		s.t.Fatalf("create ACLs: %v", err)
	}
	Eventually(s.t, Timeout, func() error {
		described, err := s.Admin.DescribeACLs(ctx, acls)
		for _, filter := range described {
			if len(filter.Described) == 0 {
				return errors.New("the broker does not know the new ACLs")
			}
		}
		return err
	})
}

// Token returns an unsigned OAUTHBEARER token for [User], which a secured cluster accepts until it expires.
func Token(expiry time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, User, expiry.Add(-24*time.Hour).Unix(), expiry.Unix())
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// ReservePorts returns the first of count free ports. It listens on the port after them until the test ends, which
// keeps other tests off them while the broker starts.
func ReservePorts(t testing.TB, count int) int {
	t.Helper()
	const lowest, highest = 19292, 19392
	for first := lowest; first < highest; first += count + 1 {
		var held []net.Listener
		for port := first + count; port >= first; port-- {
			listener, err := net.Listen("tcp", loopback(port))
			if err != nil {
				break
			}
			held = append(held, listener)
		}
		if len(held) > count {
			t.Cleanup(func() { held[0].Close() })
			closeAll(held[1:])
			return first
		}
		closeAll(held)
	}
	t.Fatalf("no %d free ports between %d and %d", count, lowest, highest)
	return 0
}

func closeAll(listeners []net.Listener) {
	for _, listener := range listeners {
		listener.Close()
	}
}

func kafkaScript(t testing.TB, env []string, args ...string) {
	t.Helper()
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatalf("find the module: %v", err)
	}
	cmd := exec.Command(filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), "scripts", "kafka.sh"), args...)
	cmd.Env = append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
