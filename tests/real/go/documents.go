package main

import (
	"context"
	"encoding/json"
	"fmt"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	openapiv3 "github.com/google/gnostic-models/openapiv3"
	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	models "k8s.io/kube-openapi/pkg/util/proto"
)

const protobufV3 = "application/com.github.proto-openapi.spec.v3@v1.0+protobuf"

func checkDocuments(config *rest.Config) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	for _, check := range []func(*discovery.DiscoveryClient) error{checkV2, checkV3, checkDiscovery} {
		if err := check(client); err != nil {
			return err
		}
	}
	return nil
}

func fetch(client *discovery.DiscoveryClient, path, accept string) ([]byte, error) {
	return client.RESTClient().Get().AbsPath(path).SetHeader("Accept", accept).Do(context.Background()).Raw()
}

func checkV2(client *discovery.DiscoveryClient) error {
	served, err := client.OpenAPISchema()
	if err != nil {
		return err
	}
	text, err := fetch(client, "/openapi/v2", "application/json")
	if err != nil {
		return err
	}
	parsed, err := openapiv2.ParseDocument(text)
	if err != nil {
		return err
	}
	if differences := diff(served, parsed); differences != "" {
		return fmt.Errorf("v2: the protobuf differs from the JSON: %.3000s", differences)
	}
	loaded, err := models.NewOpenAPIData(served)
	if err != nil {
		return err
	}
	if _, err := managedfields.NewGVKParser(loaded, false); err != nil {
		return err
	}
	fmt.Println("v2 definitions:", len(loaded.ListModels()))
	return nil
}

func checkV3(client *discovery.DiscoveryClient) error {
	paths, err := client.OpenAPIV3().Paths()
	if err != nil {
		return err
	}
	for key, groupVersion := range paths {
		text, err := groupVersion.Schema("application/json")
		if err != nil {
			return err
		}
		parsed, err := openapiv3.ParseDocument(text)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		encoded, err := groupVersion.Schema(protobufV3)
		if err != nil {
			return err
		}
		served := &openapiv3.Document{}
		if err := proto.Unmarshal(encoded, served); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		if differences := diff(served, parsed); differences != "" {
			return fmt.Errorf("%s: the protobuf differs from the JSON: %.3000s", key, differences)
		}
	}
	fmt.Println("v3 documents:", len(paths))
	return nil
}

func checkDiscovery(client *discovery.DiscoveryClient) error {
	type message interface{ Unmarshal([]byte) error }
	for path, pair := range map[string][2]message{
		"/api":              {&metav1.APIVersions{}, &metav1.APIVersions{}},
		"/api/v1":           {&metav1.APIResourceList{}, &metav1.APIResourceList{}},
		"/apis":             {&metav1.APIGroupList{}, &metav1.APIGroupList{}},
		"/apis/apis.kcp.io": {&metav1.APIGroup{}, &metav1.APIGroup{}},
	} {
		text, err := fetch(client, path, "application/json")
		if err != nil {
			return err
		}
		encoded, err := fetch(client, path, runtime.ContentTypeProtobuf)
		if err != nil {
			return err
		}
		var envelope runtime.Unknown
		if json.Unmarshal(text, pair[0]) != nil || envelope.Unmarshal(encoded[len("k8s\x00"):]) != nil || pair[1].Unmarshal(envelope.Raw) != nil {
			return fmt.Errorf("%s cannot be decoded", path)
		}
		if fmt.Sprint(pair[0]) != fmt.Sprint(pair[1]) {
			return fmt.Errorf("%s: the protobuf differs from the JSON", path)
		}
	}
	return nil
}

// diff compares two gnostic documents, taking their embedded YAML by value and not by spelling.
func diff(a, b proto.Message) string {
	a = proto.Clone(a)
	if differences := cmp.Diff(takeYAML(a), takeYAML(b)); differences != "" || proto.Equal(a, b) {
		return differences
	}
	return cmp.Diff(a, b, protocmp.Transform())
}

func takeYAML(document proto.Message) (values []any) {
	_ = protorange.Options{Stable: true}.Range(document.ProtoReflect(), func(path protopath.Values) error {
		message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if ok && message.Descriptor().Name() == "Any" {
			field := message.Descriptor().Fields().ByName("yaml")
			var value any
			if err := yaml.Unmarshal([]byte(message.Get(field).String()), &value); err != nil {
				value = &err // equal to nothing else
			}
			values = append(values, value)
			message.Clear(field)
		}
		return nil
	}, nil)
	return values
}
