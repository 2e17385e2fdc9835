package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	kjson "sigs.k8s.io/json"
)

// decode turns a document into a T, and also returns the fields that T lacks. Its error names the field
// that cannot be decoded, and calls the document what.
func decode[T any](document any, what string) (*T, []error, error) {
	object := new(T)
	unknown, err := decodeInto(object, document)
	if err == nil {
		return object, unknown, nil
	}
	bad := findBadField(document, func(part any) error {
		_, err := decodeInto(new(T), part)
		return err
	})
	path := cmp.Or(strings.TrimPrefix(bad.path, "."), "the top level")
	return nil, nil, fmt.Errorf("%s in this %s %s", path, what, bad.explain())
}

// decodeInto is as exact about the case of a field's name as the API server. It returns the fields that target lacks.
func decodeInto(target, document any) ([]error, error) {
	data, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	return kjson.UnmarshalStrict(data, target, kjson.DisallowUnknownFields)
}

// badField is a part of a document that cannot be decoded.
type badField struct {
	path  string
	value any
	err   error
}

// findBadField returns the innermost part of a value that is enough to make try fail.
// The decoder itself names no field when a type such as a quantity refuses its value.
func findBadField(value any, try func(any) error) badField {
	switch value := value.(type) {
	case map[string]any:
		if try(map[string]any{}) != nil {
			break
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			tryField := func(part any) error { return try(map[string]any{key: part}) }
			if tryField(value[key]) != nil {
				bad := findBadField(value[key], tryField)
				bad.path = "." + key + bad.path
				return bad
			}
		}
	case []any:
		if try([]any{}) != nil {
			break
		}
		tryItem := func(part any) error { return try([]any{part}) }
		for i, item := range value {
			if tryItem(item) != nil {
				bad := findBadField(item, tryItem)
				bad.path = fmt.Sprintf("[%d]%s", i, bad.path)
				return bad
			}
		}
	}
	return badField{value: value, err: try(value)}
}

// explain says why the field cannot have its value.
func (b badField) explain() string {
	given := describe(b.value)
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](b.err)
	if !isMismatch {
		return fmt.Sprintf("cannot be %s: %v", given, b.err)
	}
	switch mismatch.Type.Kind() {
	case reflect.String:
		return fmt.Sprintf("is %s, but must be text: put it in quotes", given)
	case reflect.Bool:
		return fmt.Sprintf("is %s, but must be true or false, without quotes", given)
	case reflect.Int, reflect.Int32, reflect.Int64:
		return fmt.Sprintf("is %s, but must be a whole number (%s), without quotes", given, mismatch.Type)
	case reflect.Slice:
		return fmt.Sprintf("is %s, but must be a list", given)
	case reflect.Map, reflect.Struct:
		return fmt.Sprintf("is %s, but must be a mapping", given)
	default:
		return fmt.Sprintf("is %s, but must be a %s", given, mismatch.Type)
	}
}

// describe returns a value as a message names it.
func describe(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "a mapping"
	case []any:
		return "a list"
	case nil:
		return "empty"
	case string:
		return fmt.Sprintf("%.40q", value)
	case bool:
		if value {
			return `true (as YAML also reads "yes" and "on")`
		}
		return `false (as YAML also reads "no" and "off")`
	default:
		return fmt.Sprint(value)
	}
}
