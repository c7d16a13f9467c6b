package status

import (
	"embed"
	"net/http"
	"path"
)

//go:embed page
var page embed.FS

// policy lets the page load its own files and nothing else. Trusted types make the browser refuse any string that a
// script would have it parse as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Go's table of types is overridden by the system's, and a browser will not run a module of the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// ServePage serves the page at / and its files under /page/. The page reads a [Job] from status/job, by a relative
// address, so that it also works under a proxy's prefix.
func ServePage(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Path[1:]
	if name == "" {
		name = "page/index.html"
	}
	content, err := page.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	w.Header().Set("Content-Security-Policy", policy)
	w.Write(content)
}
