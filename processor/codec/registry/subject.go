package registry

import "github.com/twmb/franz-go/pkg/sr"

// Subject is one schema, and its place in a registry.
type Subject struct {
	// Client reaches the registry. It holds the URLs, the credentials and the TLS settings.
	Client *sr.Client
	// Name is the subject under which values are written, by convention <topic>-value or <topic>-key.
	// A codec that only reads needs none.
	Name string
	// Schema is the text of the schema, and References are the registered schemas that it imports.
	Schema     string
	References []sr.SchemaReference
	// Register adds the schema to the subject if it is not there. Otherwise writing waits until someone has.
	Register bool
}
