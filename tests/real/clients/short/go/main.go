// Drives a client that openapi-generator has generated with short names: go URL TOKEN
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"

	api "clients/go/api"
)

const namespace, name = "default", "short-go"

func main() {
	configuration := api.NewConfiguration()
	configuration.Servers = api.ServerConfigurations{{URL: os.Args[1]}}
	gadgets := api.NewAPIClient(configuration).GadgetAPI
	ctx := context.WithValue(context.Background(), api.ContextAccessToken, os.Args[2])

	gadget := api.NewGadgetWithDefaults()
	gadget.SetMetadata(api.ObjectMeta{Name: new(name)})
	gadget.SetSpec(*api.NewGadgetSpecWithDefaults())
	gadget.Spec.SetPort(api.Int32AsIntOrString(new(int32(80))))
	created := must(gadgets.CreateGadget(ctx, namespace).Gadget(*gadget).Execute())
	patch := map[string]any{"spec": map[string]any{"replicas": 2}}
	must(gadgets.PatchGadget(ctx, name, namespace).RequestBody(patch).Execute())
	read := must(gadgets.GetGadget(ctx, name, namespace).Execute())
	expect(read.Spec.GetReplicas() == 2 && *read.Spec.Port.Int32 == 80, read)
	listed := must(gadgets.ListGadgets(ctx, namespace).Execute()).Items
	expect(slices.ContainsFunc(listed, func(item api.Gadget) bool { return item.Metadata.GetName() == name }), listed)
	must(gadgets.DeleteGadget(ctx, name, namespace).Execute())

	// The client waits for the whole answer, which is no list, and leaves it in the response.
	watch := gadgets.ListGadgets(ctx, namespace).Watch(true).TimeoutSeconds(1)
	_, response, _ := watch.ResourceVersion(created.Metadata.GetResourceVersion()).Execute()
	var seen []string
	for lines := json.NewDecoder(response.Body); lines.More(); {
		var event api.GadgetWatchEvent
		err := lines.Decode(&event)
		expect(err == nil, err)
		seen = append(seen, fmt.Sprint(event.Type, " ", event.Object.Spec.GetReplicas()))
	}
	expect(slices.Equal(seen, []string{"MODIFIED 2", "DELETED 2"}), seen)

	counts := api.NewAPIClient(configuration).CountAPI
	count := must(counts.GetCount(ctx, "newer", namespace).Execute())
	count.Spec.Total++
	must(counts.ReplaceCount(ctx, "newer", namespace).Count(*count).Execute())
}

func must[T any](value T, _ *http.Response, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect(holds bool, seen any) {
	if !holds {
		panic(fmt.Sprintf("unexpected: %+v", seen))
	}
}
