package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
)

// table is the result of one part at one size.
type table struct {
	Title   string  `json:"title"`
	Machine machine `json:"machine"`
	Rows    []row   `json:"rows"`
}

// row is one figure. Measure identifies it within its table.
type row struct {
	Measure string  `json:"measure"`
	Target  string  `json:"target,omitempty"`
	Figure  string  `json:"figure"`
	Verdict verdict `json:"verdict,omitempty"`
	Bars    []bar   `json:"bars,omitempty"`
}

// verdict is empty for a figure that has no target.
type verdict string

const (
	holds  verdict = "holds"
	misses verdict = "misses"
)

func holdsIf(met bool) verdict {
	if met {
		return holds
	}
	return misses
}

// noneOf is the row for something of which there must be none.
func noneOf(measure string, found []string) row {
	return row{Measure: measure, Target: "none", Figure: strconv.Itoa(len(found)) + examples(found), Verdict: holdsIf(len(found) == 0)}
}

// bar is a number for the chart.
type bar struct {
	Panel string  `json:"panel"`
	Label string  `json:"label"`
	Value float64 `json:"value"`
	// Baseline marks what was measured without the operator, and Capped a wait that was given up.
	Baseline bool `json:"baseline,omitempty"`
	Capped   bool `json:"capped,omitempty"`
}

// report prints and saves each row at once, so that a run that is cut short loses nothing.
type report struct {
	bench *bench
	table table
	// err is the latest failure to save.
	err error
}

func (b *bench) newReport(title string, on machine) *report {
	fmt.Printf("\n### %s\n\n%s\n\n| Measure | Target | Figure | Verdict |\n| --- | --- | --- | --- |\n", title, on)
	return &report{bench: b, table: table{Title: title, Machine: on}}
}

func (r *report) add(result row) {
	fmt.Printf("| %s | %s | %s | %s |\n", result.Measure, result.Target, result.Figure, result.Verdict)
	if result.Verdict == misses {
		r.bench.misses++
	}
	r.table.Rows = append(r.table.Rows, result)
	if r.bench.jsonFile != "" {
		r.err = mergeInto(r.bench.jsonFile, r.table)
	}
}

func readTables(path string) (tables []table, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &tables); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return tables, nil
}

// mergeInto replaces the file's rows that fresh has too. It drops the table's other rows if they
// were measured on other hardware.
func mergeInto(path string, fresh table) error {
	tables, err := readTables(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	at := slices.IndexFunc(tables, func(t table) bool { return t.Title == fresh.Title })
	if at < 0 {
		at, tables = len(tables), append(tables, table{})
	}
	var rows []row
	if tables[at].Machine.hardware == fresh.Machine.hardware {
		rows = tables[at].Rows
	}
	for _, r := range fresh.Rows {
		if i := slices.IndexFunc(rows, func(old row) bool { return old.Measure == r.Measure }); i >= 0 {
			rows[i] = r
		} else {
			rows = append(rows, r)
		}
	}
	tables[at], tables[at].Rows = fresh, rows
	data, err := json.MarshalIndent(tables, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o600)
}
