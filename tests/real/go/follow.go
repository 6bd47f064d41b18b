package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

var endpointSlices = schema.GroupVersionResource{Group: "apis.kcp.io", Version: "v1alpha1", Resource: "apiexportendpointslices"}

// follow runs an informer for each URL in the slice, with the kubeconfig's credentials and CA.
func follow(config *rest.Config, slice string, resource schema.GroupVersionResource) error {
	store := cache.NewStore(key)
	running := map[string]context.CancelFunc{}
	informer, err := newInformer(config, endpointSlices, store, func() {
		urls := urlsOf(store, slice)
		for url, stop := range maps.Clone(running) {
			if !slices.Contains(urls, url) {
				stop()
				delete(running, url)
			}
		}
		for _, url := range urls {
			if running[url] == nil {
				fmt.Println("endpoint", url)
				ctx, stop := context.WithCancel(context.Background())
				running[url] = stop
				go reconcile(ctx, config, url, resource)
			}
		}
	})
	if err != nil {
		return err
	}
	go informer.Run(nil)
	cache.WaitForCacheSync(nil, informer.HasSynced)
	fmt.Println("synced")
	select {}
}

func urlsOf(store cache.Store, name string) (urls []string) {
	for _, cached := range store.List() {
		if slice := cached.(*unstructured.Unstructured); slice.GetName() == name {
			endpoints, _, _ := unstructured.NestedSlice(slice.Object, "status", "endpoints")
			for _, endpoint := range endpoints {
				urls = append(urls, endpoint.(map[string]any)["url"].(string))
			}
		}
	}
	return urls
}

// reconcile labels each object at one endpoint, and tries again until that has worked.
func reconcile(ctx context.Context, config *rest.Config, url string, resource schema.GroupVersionResource) {
	config = rest.CopyConfig(config)
	config.Host = url + "/clusters/*"
	store := cache.NewStore(key)
	informer, err := newInformer(config, resource, store, func() {})
	if err != nil {
		panic(err)
	}
	go informer.RunWithContext(ctx)
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		for _, cached := range store.List() {
			if name, _ := key(cached); cached.(*unstructured.Unstructured).GetLabels()["reconciled"] == "" {
				_ = label(config, resource, store, name)
			}
		}
	}
}
