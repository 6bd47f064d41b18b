package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	kcpcache "github.com/kcp-dev/apimachinery/v2/pkg/cache"
	kcpreflector "github.com/kcp-dev/apimachinery/v2/third_party/reflector"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// key has the cluster in it, so that two consumers' objects of one name stay apart.
var key = kcpcache.DeletionHandlingMetaClusterNamespaceKeyFunc

func inform(config *rest.Config, resource schema.GroupVersionResource) error {
	store := cache.NewStore(key)
	informer, err := newInformer(config, resource, store, func() {})
	if err != nil {
		return err
	}
	go informer.Run(nil)
	cache.WaitForCacheSync(nil, informer.HasSynced)
	fmt.Println("synced")
	for keys := bufio.NewScanner(os.Stdin); keys.Scan(); {
		if err := label(config, resource, store, keys.Text()); err != nil {
			return err
		}
	}
	select {}
}

// newInformer keeps store current, and calls changed after each change.
func newInformer(config *rest.Config, resource schema.GroupVersionResource, store cache.Store, changed func()) (cache.Controller, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	objects := client.Resource(resource)
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			fmt.Println("list")
			return objects.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				fmt.Println("stream")
			} else {
				fmt.Println("watch")
			}
			return objects.Watch(ctx, options)
		},
	}
	return kcpreflector.New(&kcpreflector.Config{
		ListerWatcher: listWatch,
		ObjectType:    &unstructured.Unstructured{},
		KeyFunction:   key,
		Queue:         cache.NewDeltaFIFOWithOptions(cache.DeltaFIFOOptions{KeyFunction: key, KnownObjects: store}),
		Process: func(deltas any, _ bool) error {
			defer changed()
			return apply(deltas.(cache.Deltas), store)
		},
	}), nil
}

func apply(deltas cache.Deltas, store cache.Store) error {
	for _, delta := range deltas {
		event, change := "added", store.Update
		if delta.Type == cache.Deleted {
			event, change = "deleted", store.Delete
		} else if _, exists, _ := store.Get(delta.Object); exists {
			event = "updated"
		}
		if err := change(delta.Object); err != nil {
			return err
		}
		report(event, delta.Object)
	}
	return nil
}

func report(event string, object any) {
	name, _ := key(object)
	if missed, isMissed := object.(cache.DeletedFinalStateUnknown); isMissed {
		object = missed.Obj
	}
	fmt.Println(event, name, object.(*unstructured.Unstructured).GetResourceVersion())
}

// label updates an object of the cache as a controller would: at its own cluster, and with the version that it has.
func label(config *rest.Config, resource schema.GroupVersionResource, store cache.Store, key string) error {
	cached, exists, _ := store.GetByKey(key)
	if !exists {
		return fmt.Errorf("the informer has no %s", key)
	}
	object := cached.(*unstructured.Unstructured).DeepCopy()
	object.SetLabels(map[string]string{"reconciled": "true"})
	atCluster := rest.CopyConfig(config)
	atCluster.Host = strings.TrimSuffix(config.Host, "*") + object.GetAnnotations()["kcp.io/cluster"]
	client, err := dynamic.NewForConfig(atCluster)
	if err != nil {
		return err
	}
	objects := client.Resource(resource).Namespace(object.GetNamespace())
	_, err = objects.Update(context.Background(), object, metav1.UpdateOptions{})
	return err
}
