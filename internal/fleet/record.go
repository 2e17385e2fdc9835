package fleet

import "encoding/json"

// The entries of a Record.
const (
	// SettingsEntry is a JSON object of the running operator's flags, by name.
	SettingsEntry = "settings"
	// MemoryEntry is a Memory as JSON.
	MemoryEntry = "memory"
)

// Record is the content of our ConfigMap.
type Record struct {
	Entries map[string]string
	// Version is its resourceVersion, or "" if there is no ConfigMap.
	Version string
}

// Memory is what a restart must not lose and no label can tell.
type Memory struct {
	// Claimed lists, as namespace/name, the releases that are in scope for a key
	// that they no longer carry.
	Claimed []string `json:"claimed,omitempty"`
}

// Memory reads that entry. What cannot be read is forgotten, which harms no release.
func (r Record) Memory() Memory {
	var memory Memory
	if json.Unmarshal([]byte(r.Entries[MemoryEntry]), &memory) != nil {
		return Memory{}
	}
	return memory
}

// Entry returns the text to store, which is "" if there is nothing to remember.
func (m Memory) Entry() string {
	text, _ := json.Marshal(m) // strings and numbers always encode
	if string(text) == "{}" {
		return ""
	}
	return string(text)
}
