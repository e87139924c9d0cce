- {op: replace, path: /kind, value: StatefulSet}
- {op: remove, path: /spec/strategy}
- {op: add, path: /spec/serviceName, value: stream-cp}
# Started one by one, the first worker would rebuild every partition.
- {op: add, path: /spec/podManagementPolicy, value: Parallel}
- op: add
  path: /spec/volumeClaimTemplates
  value:
    - metadata: {name: state}
      # `stream-cp check` says how much the job needs.
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
# The image's group.
- {op: add, path: /spec/template/spec/securityContext/fsGroup, value: 10001}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --set}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: state.directory=/var/lib/stream-cp}
- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value: {name: state, mountPath: /var/lib/stream-cp}
