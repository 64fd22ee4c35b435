// Command generate turns the files of a source plugin into a package main that serves its functions.
//
//	generate OUTPUT MODULE FILE...
//
// It writes a copy of each file into the folder OUTPUT, and wasmhost_generated.go beside them. It
// reads only syntax, and leaves types to the compiler and the guest. If the source is at fault, it
// prints why and writes nothing.
package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

var positions = token.NewFileSet()

func main() {
	if err := generate(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		scanner.PrintError(os.Stdout, err)
	}
}

func generate(output, module string, paths []string) error {
	var declarations []*ast.FuncDecl
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		name := filepath.Base(path)
		if strings.ContainsFunc(name, unicode.IsControl) {
			return fmt.Errorf("the name %q has a control character", name)
		}
		source = bytes.TrimPrefix(source, []byte("\uFEFF"))
		file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, declaration := range file.Decls {
			if function, isFunction := declaration.(*ast.FuncDecl); isFunction {
				declarations = append(declarations, function)
			}
		}
		// Only a package main can be built. Errors and stacks are to name the file, and not its copy.
		start, end := positions.Position(file.Name.Pos()), positions.Position(file.Name.End())
		renamed := slices.Concat([]byte("//line "+name+":1:1\n"), source[:start.Offset], []byte("main"), source[end.Offset:])
		if err := os.WriteFile(filepath.Join(output, name), renamed, 0o600); err != nil {
			return err
		}
	}
	code := program(module, declarations)
	return os.WriteFile(filepath.Join(output, "wasmhost_generated.go"), []byte(code), 0o600)
}

// program is the code that registers the exported functions, and the types that have Step or Scan.
func program(module string, declarations []*ast.FuncDecl) string {
	var (
		binders, functions string
		hasMain            bool
		receivers          []string
		methods            = map[string]map[string]*ast.FuncDecl{}
	)
	add := func(function function) {
		binders += function.binders
		functions += function.literal() + ",\n"
	}
	for _, declaration := range declarations {
		name := declaration.Name.Name
		switch receiver := receiverOf(declaration); {
		case declaration.Recv == nil && ast.IsExported(name):
			add(scalar(declaration))
		case declaration.Recv == nil:
			hasMain = hasMain || name == "main"
		case ast.IsExported(receiver):
			if methods[receiver] == nil {
				receivers, methods[receiver] = append(receivers, receiver), map[string]*ast.FuncDecl{}
			}
			methods[receiver][name] = declaration
		}
	}
	for _, receiver := range receivers {
		if methods[receiver]["Step"] != nil {
			add(stateful(receiver, methods[receiver], "Step", "Merge", "Finish", "Migrate"))
		} else if methods[receiver]["Scan"] != nil && methods[receiver]["OnTimer"] != nil {
			add(stateful(receiver, methods[receiver], "Scan", "Migrate", "Timer", "OnTimer"))
		} else if methods[receiver]["Scan"] != nil {
			add(stateful(receiver, methods[receiver], "Scan", "Migrate"))
		}
	}
	code := fmt.Sprintf(frame, module+"/wasmhost_generated", module, functions, binders)
	if !hasMain {
		code += "\nfunc main() {}\n"
	}
	return code
}

// The first line allows generics whatever version the author's go.mod names.
const frame = `//go:build go1.25

//line wasmhost_generated.go:1:1
package main

import wasmhostGuest %q

func init() {
wasmhostGuest.Register(%q,
%s)
}
%s`

// receiverOf gives the name of a method's type, or nothing if that is generic.
func receiverOf(declaration *ast.FuncDecl) string {
	if declaration.Recv.NumFields() != 1 {
		return ""
	}
	receiver := ast.Unparen(declaration.Recv.List[0].Type)
	if pointer, isPointer := receiver.(*ast.StarExpr); isPointer {
		receiver = pointer.X
	}
	return identifier(receiver)
}

func identifier(expression ast.Expr) string {
	if name, isName := ast.Unparen(expression).(*ast.Ident); isName {
		return name.Name
	}
	return ""
}
