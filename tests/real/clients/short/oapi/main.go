// Drives a client that oapi-codegen has generated with short names: oapi URL TOKEN
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"

	"clients/oapi/api"
)

const namespace, name = "default", "short-oapi-codegen"

func main() {
	ctx := context.Background()
	authorize := func(_ context.Context, request *http.Request) error {
		request.Header.Set("Authorization", "Bearer "+os.Args[2])
		return nil
	}
	client := must(api.NewClientWithResponses(os.Args[1], api.WithRequestEditorFn(authorize)))

	gadget := api.Gadget{ApiVersion: "shapes.example.com/v1", Kind: "Gadget", Metadata: &api.ObjectMeta{Name: new(name)}}
	gadget.Spec.Colour = "on"
	created := must(client.CreateGadgetWithResponse(ctx, namespace, nil, gadget))
	expect(created.JSON201 != nil, string(created.Body))
	patch := api.MergePatch{"spec": map[string]any{"replicas": 2}}
	must(client.PatchGadgetWithApplicationMergePatchPlusJSONBodyWithResponse(ctx, namespace, name, nil, patch))
	read := must(client.GetGadgetWithResponse(ctx, namespace, name, nil)).JSON200
	expect(*read.Spec.Replicas == 2, read)
	listed := must(client.ListGadgetsWithResponse(ctx, namespace, nil)).JSON200.Items
	expect(slices.ContainsFunc(listed, func(item api.Gadget) bool { return *item.Metadata.Name == name }), listed)
	must(client.DeleteGadgetWithResponse(ctx, namespace, name, nil, api.DeleteOptions{}))
	gone := must(client.GetGadgetWithResponse(ctx, namespace, name, nil))
	expect(*gone.JSONDefault.Reason == "NotFound", string(gone.Body))

	seen := watch(client, *created.JSON201.Metadata.ResourceVersion)
	expect(slices.Equal(seen, []string{"MODIFIED 2", "DELETED 2"}), seen)
	seen = watch(client, "1")
	expect(slices.Equal(seen, []string{"ERROR 410"}), seen)

	count := must(client.GetCountWithResponse(ctx, namespace, "newer", nil)).JSON200
	count.Spec.Total++
	must(client.ReplaceCountWithResponse(ctx, namespace, "newer", nil, *count))
}

func watch(client *api.ClientWithResponses, from string) (seen []string) {
	parameters := api.ListGadgetsParams{Watch: new(true), TimeoutSeconds: new(1), ResourceVersion: &from}
	response := must(client.ListGadgets(context.Background(), namespace, &parameters))
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); lines.More(); {
		var line json.RawMessage
		expect(lines.Decode(&line) == nil, line)
		var event api.GadgetWatchEvent
		// A Status does not fit the kind's type, but the event's own type is read all the same.
		err := json.Unmarshal(line, &event)
		if event.Type == "ERROR" {
			var failure struct{ Object api.Status }
			expect(json.Unmarshal(line, &failure) == nil, string(line))
			return append(seen, fmt.Sprint("ERROR ", *failure.Object.Code))
		}
		expect(err == nil, err)
		seen = append(seen, fmt.Sprint(event.Type, " ", *event.Object.Spec.Replicas))
	}
	return seen
}

func must[T any](value T, err error) T {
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
