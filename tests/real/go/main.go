// Command goclient checks specgate with the Go libraries that real clients are built on.
//
//	goclient documents KUBECONFIG                          protobuf equals JSON, and kubectl's models load
//	goclient informer KUBECONFIG GROUP VERSION PLURAL      prints a line for each request and event, and updates each key on stdin
//	goclient follow KUBECONFIG SLICE GROUP VERSION PLURAL  dials the slice's URLs as a controller does, and labels every object
//	goclient key-exchange KUBECONFIG                       prints the key exchange that client-go and the server agree on
//	goclient nulls                                         prints the fields of built-in types that Go writes as null
package main

import (
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) == 1 && arguments[0] == "nulls" {
		return printNulls()
	}
	if len(arguments) < 2 {
		return fmt.Errorf("expected a command and a kubeconfig")
	}
	config, err := clientcmd.BuildConfigFromFlags("", arguments[1])
	if err != nil {
		return err
	}
	config.QPS = -1
	if arguments[0] == "key-exchange" {
		return printKeyExchange(config)
	}
	if arguments[0] == "informer" && len(arguments) == 5 {
		return inform(config, schema.GroupVersionResource{Group: arguments[2], Version: arguments[3], Resource: arguments[4]})
	}
	if arguments[0] == "follow" && len(arguments) == 6 {
		return follow(config, arguments[2], schema.GroupVersionResource{Group: arguments[3], Version: arguments[4], Resource: arguments[5]})
	}
	return checkDocuments(config)
}
