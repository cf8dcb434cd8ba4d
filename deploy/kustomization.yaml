# kubectl apply -k deploy, once the namespace and the Secret exist (docs/operations.md).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: afternote
images:
  - name: afternote
    newName: registry.example/afternote  # where you pushed the image
    newTag: 0.2.0
resources:
  - kubernetes/redis.yaml
  - kubernetes/worker.yaml
  - kubernetes/server.yaml
  - kubernetes/network.yaml
configMapGenerator:
  - name: afternote
    files: [config/afternote.toml]
  - name: redis
    files: [redis.conf]
