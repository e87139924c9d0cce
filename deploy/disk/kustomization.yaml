# Turns the base's Deployment into a StatefulSet whose workers keep their state on a volume each.
# It is a component, since kustomize lets no overlay stand inside its base. docs/disk.md shows how to add it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: statefulset.yaml
    target: {kind: Deployment, name: stream-cp}
    options: {allowKindChange: true}
