package main

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"

	"k8s.io/client-go/kubernetes/scheme"
)

// printNulls prints, by definition, the fields that Go writes as null while they are unset.
func printNulls() error {
	nulls := map[string][]string{}
	for _, kind := range scheme.Scheme.AllKnownTypes() {
		findNulls(kind, nulls)
	}
	return json.NewEncoder(os.Stdout).Encode(nulls)
}

func findNulls(goType reflect.Type, nulls map[string][]string) {
	switch goType.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		findNulls(goType.Elem(), nulls)
	case reflect.Struct:
		name := definitionName(goType)
		if _, seen := nulls[name]; seen {
			return
		}
		nulls[name] = nullsOfZero(goType)
		for field := range goType.Fields() {
			findNulls(field.Type, nulls)
		}
	}
}

func nullsOfZero(goType reflect.Type) []string {
	names := []string{}
	var fields map[string]any
	written, err := json.Marshal(reflect.New(goType).Interface())
	// A type such as Time is not written as an object.
	if err != nil || json.Unmarshal(written, &fields) != nil {
		return names
	}
	for name, value := range fields {
		if value == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func definitionName(goType reflect.Type) string {
	path := strings.Replace(goType.PkgPath(), "k8s.io", "io.k8s", 1)
	return strings.ReplaceAll(path, "/", ".") + "." + goType.Name()
}
