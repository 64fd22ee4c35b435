// Package functions gives all the URLs of a page one spelling.
package functions

import (
	"net/url"
	"slices"
	"strings"

	types "go.bytecodealliance.org/pkg/wit/types"
)

var (
	defaultPorts = map[string]string{"http": "80", "https": "443"}
	trackers     = []string{"fbclid", "gclid", "mc_eid", "msclkid"}
)

// NormalizeUrl puts the host in lower case, resolves dots in the path and sorts the query. It drops
// the login, a default port, the fragment, and the parameters that only track a visitor.
func NormalizeUrl(text string) types.Result[string, string] {
	address, err := url.Parse(strings.TrimSpace(text))
	if err != nil || address.Scheme == "" || address.Host == "" {
		// The parser's own error would quote the URL, with any password in it.
		return types.Err[string]("not an absolute URL")
	}
	address = address.ResolveReference(&url.URL{})
	address.User, address.Fragment, address.ForceQuery = nil, "", false
	address.Host = strings.TrimSuffix(strings.ToLower(address.Host), ":"+defaultPorts[address.Scheme])
	if address.Path == "" {
		address.Path = "/"
	}
	address.RawQuery = normalizeQuery(address.RawQuery)
	return types.Ok[string, string](address.String())
}

// normalizeQuery leaves each parameter as it is written, and repeated ones in their order.
func normalizeQuery(query string) string {
	name := func(parameter string) string {
		before, _, _ := strings.Cut(parameter, "=")
		return before
	}
	parameters := slices.DeleteFunc(strings.Split(query, "&"), func(parameter string) bool {
		return parameter == "" || strings.HasPrefix(parameter, "utm_") ||
			slices.Contains(trackers, name(parameter))
	})
	slices.SortStableFunc(parameters, func(a, b string) int {
		return strings.Compare(name(a), name(b))
	})
	return strings.Join(parameters, "&")
}
