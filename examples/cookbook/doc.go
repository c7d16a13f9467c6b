// Package cookbook holds the recipes of docs/cookbook.md, one to a file, each with a test that runs it.
package cookbook
