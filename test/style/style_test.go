// Package style_test holds the product's source to the habits that golangci-lint has no check for.
package style_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// checker reports on the files of one package.
type checker struct {
	t         *testing.T
	positions *token.FileSet
	// structs holds the names of the package's struct types. go vet knows only those of other packages.
	structs map[string]bool
}

func TestSourceTakesOneStepToALineAndNamesItsFields(t *testing.T) {
	positions := token.NewFileSet()
	for _, files := range packages(t, positions) {
		c := checker{t: t, positions: positions, structs: map[string]bool{}}
		for _, file := range files {
			ast.Inspect(file, c.noteStruct)
		}
		for _, file := range files {
			ast.Inspect(file, c.check)
		}
	}
}

// packages parses all but the tests, by directory.
func packages(t *testing.T, positions *token.FileSet) map[string][]*ast.File {
	all := map[string][]*ast.File{}
	parse := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(positions, path, nil, 0)
		all[filepath.Dir(path)] = append(all[filepath.Dir(path)], file)
		return err
	}
	for _, root := range []string{"../../cmd", "../../internal"} {
		if err := filepath.WalkDir(root, parse); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func (c checker) noteStruct(node ast.Node) bool {
	if spec, ok := node.(*ast.TypeSpec); ok {
		_, c.structs[spec.Name.Name] = spec.Type.(*ast.StructType)
	}
	return true
}

func (c checker) report(node ast.Node, advice string) {
	c.t.Errorf("%s: %s", c.positions.Position(node.Pos()), advice)
}

func (c checker) check(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.IfStmt:
		c.checkHeader(node.Init)
	case *ast.SwitchStmt:
		c.checkHeader(node.Init)
	case *ast.AssignStmt:
		if len(node.Rhs) > 1 && !swaps(node) {
			c.report(node, "make one assignment to a line")
		}
	case *ast.MapType:
		if types.ExprString(node.Key) == "bool" {
			c.report(node, "use an if in place of a map from bool")
		}
	case *ast.CompositeLit:
		c.checkLiteral(node, node.Type)
	}
	return true
}

func (c checker) checkHeader(init ast.Stmt) {
	if assign, ok := init.(*ast.AssignStmt); init != nil && (!ok || assign.Tok != token.DEFINE) {
		c.report(init, "put this on a line of its own, as a header only declares")
	}
}

func swaps(assign *ast.AssignStmt) bool {
	return len(assign.Rhs) == 2 &&
		types.ExprString(assign.Lhs[0]) == types.ExprString(assign.Rhs[1]) &&
		types.ExprString(assign.Lhs[1]) == types.ExprString(assign.Rhs[0])
}

// checkLiteral also checks the elements of a slice or a map that leave their type out.
func (c checker) checkLiteral(literal *ast.CompositeLit, kind ast.Expr) {
	var element ast.Expr
	switch kind := kind.(type) {
	case *ast.Ident:
		c.checkFields(literal, c.structs[kind.Name])
	case *ast.StructType:
		c.checkFields(literal, true)
	case *ast.ArrayType:
		element = kind.Elt
	case *ast.MapType:
		element = kind.Value
	}
	for _, value := range literal.Elts {
		if pair, ok := value.(*ast.KeyValueExpr); ok {
			value = pair.Value
		}
		if inner, ok := value.(*ast.CompositeLit); ok && inner.Type == nil && element != nil {
			c.checkLiteral(inner, element)
		}
	}
}

func (c checker) checkFields(literal *ast.CompositeLit, isStruct bool) {
	if !isStruct || len(literal.Elts) == 0 {
		return
	}
	if _, named := literal.Elts[0].(*ast.KeyValueExpr); !named {
		c.report(literal, "name the fields")
	}
}
