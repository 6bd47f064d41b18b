# The same in the style of kcp 0.27: a v1alpha1 export, with no slice.
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  name: v1.queues.messaging.example.com
spec:
  group: messaging.example.com
  scope: Namespaced
  names: {kind: Queue, listKind: QueueList, plural: queues, singular: queue}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        type: object
        description: A message queue.
        properties:
          spec:
            type: object
            description: The queue that is wanted.
            properties:
              ordered: {type: boolean, description: Whether messages leave in the order in which they came.}
              retention: {type: string, format: duration, description: "How long a message waits, such as 72h."}
---
apiVersion: apis.kcp.io/v1alpha1
kind: APIExport
metadata:
  name: queues
spec:
  latestResourceSchemas: [v1.queues.messaging.example.com]
