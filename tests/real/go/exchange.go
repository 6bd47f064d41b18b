package main

import (
	"fmt"

	"k8s.io/client-go/rest"
)

func printKeyExchange(config *rest.Config) error {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	response, err := client.Get(config.Host + "/version")
	if err != nil {
		return err
	}
	fmt.Println(response.TLS.CurveID)
	return response.Body.Close()
}
