package manifest

import (
	"errors"
	"fmt"
	"io"
)

// ReadOne reads a file of up to limit bytes, which holds one document with no field that T lacks.
func ReadOne[T any](file io.Reader, limit int) (*T, error) {
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf("it is larger than %d KiB", limit>>10)
	}
	documents, err := parse(data, yamlCheck{refuseTags: true})
	if errors.Is(err, errKeepOne) {
		return nil, fmt.Errorf("%w, and join what they hold under it", err)
	}
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("it has %d documents, and must have one", len(documents))
	}
	object, unknown, err := decode[T](documents[0], "file")
	if err != nil {
		return nil, err
	}
	return object, errors.Join(unknown...)
}
