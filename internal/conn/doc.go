// Package conn holds the settings for reaching a Kafka cluster, shared by jobs and the lockstep command, and explains
// failures to connect.
//
// [Settings] never holds a secret, only the names of files, so it is safe to log. Passwords, tokens and client
// certificates are read for each new connection: they can be rotated under a running process.
package conn
