package main

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"strings"
)

// selector is the environment variable that names the mutant to be tried.
const selector = "REPLOG_MUTANT"

// edit replaces text that occurs exactly once in a file of the module.
type edit struct{ file, old, new string }

func before(file, anchor, code string) edit { return edit{file, anchor, code + "; " + anchor} }
func after(file, anchor, code string) edit  { return edit{file, anchor, anchor + "; " + code} }

// mutate returns the files that differ from the module's once the mutants are built in, by their
// paths. Each mutant lies dormant unless the selector names it, so one build serves them all.
func mutate(module fs.FS, list []mutant) (map[string]string, error) {
	files := map[string]string{}
	for _, m := range list {
		for _, e := range m.edits {
			if err := e.apply(module, files, m.name); err != nil {
				return nil, fmt.Errorf("mutant %s: %w", m.name, err)
			}
		}
	}
	return files, nil
}

func (e edit) apply(module fs.FS, files map[string]string, name string) error {
	source, edited := files[e.file]
	if !edited {
		data, err := fs.ReadFile(module, e.file)
		if err != nil {
			return err
		}
		source = string(data)
	}
	if n := strings.Count(source, e.old); n != 1 {
		return fmt.Errorf("%s holds %q %d times, not once: bring the edit up to date", e.file, e.old, n)
	}
	source = strings.Replace(source, e.old, strings.ReplaceAll(e.new, "OFF", fmt.Sprintf("(activeMutant == %q)", name)), 1)
	parsed, err := parser.ParseFile(token.NewFileSet(), e.file, source, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	files[e.file] = source
	files[path.Join(path.Dir(e.file), "active_mutant.go")] = fmt.Sprintf(
		"package %s\n\nimport \"os\"\n\nvar activeMutant = os.Getenv(%q)\n", parsed.Name.Name, selector)
	return nil
}
