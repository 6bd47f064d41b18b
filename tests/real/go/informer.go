package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

func inform(config *rest.Config, resource schema.GroupVersionResource) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	objects := client.Resource(resource)
	informer := cache.NewSharedInformer(&cache.ListWatch{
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
	}, &unstructured.Unstructured{}, 0)
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { report("added", object) },
		UpdateFunc: func(_, object any) { report("updated", object) },
		DeleteFunc: func(object any) { report("deleted", object) },
	})
	if err != nil {
		return err
	}
	go informer.Run(nil)
	cache.WaitForCacheSync(nil, informer.HasSynced)
	fmt.Println("synced")
	for keys := bufio.NewScanner(os.Stdin); keys.Scan(); {
		if err := label(config, resource, informer.GetStore(), keys.Text()); err != nil {
			return err
		}
	}
	select {}
}

func report(event string, object any) {
	key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
	if missed, isMissed := object.(cache.DeletedFinalStateUnknown); isMissed {
		object = missed.Obj
	}
	fmt.Println(event, key, object.(*unstructured.Unstructured).GetResourceVersion())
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
