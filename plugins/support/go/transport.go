// Has net/http's default transport send through the host, since the sandbox has no sockets. It calls
// the interface of wit/http.wit, in the canonical ABI of the component model.
//
// Only a source that uses net/http gets this file, since that package is large.

package guest

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"unsafe"
)

type header struct{ name, value span }

type reply struct {
	status             uint16
	url, headers, body span
}

// A `result`, whose `err` is a span in the place of the reply.
var sent struct {
	isError bool
	reply   reply
}

//go:wasmimport wasmhost:plugin/http@0.1.0 send
func send(method, methodBytes, url, urlBytes, headers, headerCount, body, bodyBytes uint32, hasManualRedirects bool, result unsafe.Pointer)

// The transport keeps its type, which packages assert.
func init() {
	transport := http.DefaultTransport.(*http.Transport)
	// Or else HTTP/2 would claim https too.
	transport.TLSNextProto = map[string]func(string, *tls.Conn) http.RoundTripper{}
	transport.RegisterProtocol("http", hostTransport{})
	transport.RegisterProtocol("https", hostTransport{})
}

type hostTransport struct{}

func (hostTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	content, err := contentOf(request)
	if err != nil {
		return nil, err
	}
	var fields []header
	for name, values := range request.Header {
		for _, value := range values {
			fields = append(fields, header{lend([]byte(name)), lend([]byte(value))})
		}
	}
	// The client has made a header of any user name.
	target := *request.URL
	target.User = nil
	method, url := lend([]byte(request.Method)), lend([]byte(target.String()))
	headers, body := lend(fields), lend(content)
	send(method.address, method.length, url.address, url.length, headers.address, headers.length,
		body.address, body.length, true, unsafe.Pointer(&sent))
	if sent.isError {
		return nil, errors.New(string(borrow[byte](*(*span)(unsafe.Pointer(&sent.reply)))))
	}
	return sent.reply.response(request), nil
}

func contentOf(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	defer request.Body.Close()
	return io.ReadAll(request.Body)
}

func (r reply) response(request *http.Request) *http.Response {
	headers := http.Header{}
	for _, field := range borrow[header](r.headers) {
		headers.Add(string(borrow[byte](field.name)), string(borrow[byte](field.value)))
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", r.status, http.StatusText(int(r.status))),
		StatusCode:    int(r.status),
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        headers,
		Body:          io.NopCloser(bytes.NewReader(borrow[byte](r.body))),
		ContentLength: int64(r.body.length),
		Request:       request,
	}
}
